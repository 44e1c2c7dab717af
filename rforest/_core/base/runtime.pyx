"""The parts of runtime.pxd that are compiled once, and the builds that this processor can run."""
import mmap
import platform
import sys

import numpy as np

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_FillInfo, PyBuffer_Release, PyObject_GetBuffer
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from libc.stdint cimport uintptr_t
from libc.stdlib cimport calloc, free, malloc, realloc
from libc.string cimport memcpy

from .lanes cimport PADDING


cdef extern from "builds.h":  # meson.build writes it
    const char* COMPILED_BUILDS
    bint RUNS_AVX2
    bint RUNS_AVX512


cdef size_t LEAST_MAPPED_BYTES = 1 << 22  # threads queue for each call of mmap, so there are few


cdef bint corrupts_mask_registers():
    """macOS before 12.2, or Darwin 21.3, does not always restore AVX-512's masks after a signal.

    The kernel is asked, since a Python that was built with an old SDK reports macOS 10.16.
    """
    return sys.platform == "darwin" and [int(n) for n in platform.release().split(".")] < [21, 3]


def available_builds():
    """Return the builds that this installation can run here, fastest last."""
    runs_avx512 = RUNS_AVX512 and not corrupts_mask_registers()
    runs = {"baseline": True, "avx2": RUNS_AVX2, "avx512": runs_avx512}
    return [name for name in runs if runs[name] and name in COMPILED_BUILDS.decode().split()]


cdef int call_back(WorkMeter* meter) except -1 with gil:
    meter.work = 0
    (<object>meter.callback)()
    return 0


cdef const void* address(array) except? NULL:
    """Return where a contiguous array starts, or NULL for None. The caller keeps it alive."""
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    cdef const void* start = view.buf
    PyBuffer_Release(&view)
    return start


cdef void free_scratch(capsule) noexcept:
    free(PyCapsule_GetPointer(capsule, NULL))


cdef class Pages:
    """Deals out fresh pages, which the system clears only when they are first touched."""

    cdef list mappings
    cdef char* unused
    cdef size_t n_unused

    cdef void* take(self, size_t n_bytes) except NULL:
        n_bytes += -n_bytes % CACHE_LINE
        if n_bytes > self.n_unused:
            self.n_unused = max(n_bytes, LEAST_MAPPED_BYTES)
            try:
                self.mappings.append(mmap.mmap(-1, self.n_unused, access=mmap.ACCESS_COPY))
            except OSError:
                raise MemoryError("out of memory") from None
            self.unused = <char*>address(self.mappings[len(self.mappings) - 1])
        self.unused += n_bytes
        self.n_unused -= n_bytes
        return self.unused - n_bytes


cdef list owner_for_worst_case():
    """Return an owner of scratch that is sized for the worst case, and mostly never touched.

    It gets fresh pages, since calloc clears all of a block that it reuses, and holds the GIL.
    """
    cdef Pages pages = Pages()
    pages.mappings = []
    return [] if ASSERTIONS else [pages]  # AddressSanitizer sees only the heap


cdef void* scratch(list owner, Py_ssize_t n_items, size_t item_size) except NULL:
    """Return aligned zeroed memory that lives as long as `owner`.

    NumPy would ask for huge pages, in which a touch of each end costs megabytes.
    """
    cdef size_t n_bytes = (n_items + PADDING) * item_size + CACHE_LINE
    if owner and isinstance(owner[0], Pages):
        return (<Pages>owner[0]).take(n_bytes)
    cdef const void* start = calloc(n_bytes, 1)
    if start == NULL:
        raise MemoryError("out of memory")
    owner.append(PyCapsule_New(<void*>start, NULL, free_scratch))
    return <void*>((<uintptr_t>start + CACHE_LINE - 1) & ~<uintptr_t>(CACHE_LINE - 1))


cdef int reserve(Buffer* buffer, Py_ssize_t capacity, size_t item_size) except -1 nogil:
    cdef void* data = realloc(buffer.data, capacity * item_size)
    if data == NULL:
        raise MemoryError("out of memory")
    buffer.data = data
    buffer.capacity = capacity
    return 0


cdef copy_out(const Buffer* buffer, dtype):
    array = np.empty(buffer.size, dtype)
    cdef void* target = <void*>address(array)
    cdef size_t n_bytes = array.nbytes
    cdef PyThreadState* state = drop_gil(n_bytes // 16)
    if n_bytes:
        memcpy(target, buffer.data, n_bytes)
    retake_gil(state)
    return array


cdef int allocate_block(Block* block, Py_ssize_t size, size_t item_size) except -1 nogil:
    """The size must be positive."""
    block[0] = Block(malloc(size * item_size), size, item_size)
    if block.data == NULL:
        raise MemoryError("out of memory")
    return 0


cdef class Memory:
    """The base of an array, which owns its block."""

    cdef Block block

    def __getbuffer__(self, Py_buffer* view, int flags):
        cdef Py_ssize_t n_bytes = self.block.size * self.block.item_size
        PyBuffer_FillInfo(view, self, self.block.data, n_bytes, False, flags)

    def __dealloc__(self):
        free(self.block.data)


cdef give_to_array(Block* block, shape, dtype):
    """Return an array of the block's memory, and leave the block empty."""
    cdef Memory memory = Memory.__new__(Memory)
    memory.block = block[0]
    block.data = NULL
    return np.ndarray(shape, dtype, memory)
