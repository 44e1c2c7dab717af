"""What a kernel needs from the interpreter: memory, and a chance to be interrupted."""
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from cpython.pystate cimport PyThreadState
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uintptr_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcpy

from .lanes cimport PADDING


cdef extern from "Python.h":
    PyThreadState* PyEval_SaveThread()
    void PyEval_RestoreThread(PyThreadState* state)


cdef enum:
    CACHE_LINE = 64
    LEAST_MAPPED_BYTES = 1 << 18
    # Steps of work, each a few nanoseconds, between two calls of a WorkMeter's callback.
    WORK_BETWEEN_CHECKS = 8_000_000
    # For less work, getting the GIL back from another thread takes longer than the work.
    LEAST_WORK_WITHOUT_GIL = 8192


cdef struct WorkMeter:
    PyObject* callback  # raises to stop the kernel; calling it also runs signal handlers
    int64_t work


cdef struct Buffer:
    # An array that grows by doubling. Its owner frees `data`.
    void* data
    Py_ssize_t size
    Py_ssize_t capacity


cdef inline int call_back(WorkMeter* meter) except -1 with gil:
    meter.work = 0
    (<object>meter.callback)()
    return 0


cdef inline int count_work(WorkMeter* meter, int64_t work) except -1 nogil:
    meter.work += work
    if meter.work > WORK_BETWEEN_CHECKS:
        call_back(meter)
    return 0


cdef inline PyThreadState* drop_gil(Py_ssize_t work) noexcept:
    """Release the GIL if that pays. Until `retake_gil`, call only nogil code that cannot fail."""
    return PyEval_SaveThread() if work >= LEAST_WORK_WITHOUT_GIL else NULL


cdef inline void retake_gil(PyThreadState* state) noexcept:
    if state:
        PyEval_RestoreThread(state)


cdef inline const void* address(array) except? NULL:
    """Return where a contiguous array starts, or NULL for None. The caller keeps it alive."""
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    cdef const void* start = view.buf
    PyBuffer_Release(&view)
    return start


cdef inline void free_scratch(capsule) noexcept:
    free(PyCapsule_GetPointer(capsule, NULL))


cdef inline void* scratch(list owner, Py_ssize_t n_items, size_t item_size) except NULL:
    """Return aligned zeroed memory that lives as long as `owner`; untouched pages cost nothing.

    NumPy would ask for huge pages, in which a touch of each end costs megabytes. calloc clears all
    of a block that it reuses, and a thread needs only a fraction of its large ones.
    """
    cdef size_t n_bytes = (n_items + PADDING) * item_size + CACHE_LINE
    cdef const void* start
    if n_bytes >= LEAST_MAPPED_BYTES:
        owner.append(map_pages(n_bytes))
        return <void*>address(owner[len(owner) - 1])
    start = calloc(n_bytes, 1)
    if start == NULL:
        raise MemoryError("out of memory")
    owner.append(PyCapsule_New(<void*>start, NULL, free_scratch))
    return <void*>((<uintptr_t>start + CACHE_LINE - 1) & ~<uintptr_t>(CACHE_LINE - 1))


cdef inline map_pages(size_t n_bytes):
    import mmap

    try:
        return mmap.mmap(-1, n_bytes, access=mmap.ACCESS_COPY)
    except OSError:
        raise MemoryError("out of memory") from None


cdef inline int reserve(Buffer* buffer, Py_ssize_t capacity, size_t item_size) except -1 nogil:
    cdef void* data = realloc(buffer.data, capacity * item_size)
    if data == NULL:
        with gil:
            raise MemoryError("out of memory while growing a tree")
    buffer.data = data
    buffer.capacity = capacity
    return 0


cdef inline void* extend(Buffer* buffer, Py_ssize_t n_items, size_t item_size) except NULL nogil:
    """Add `n_items` to the buffer and return the first. Earlier items may move."""
    cdef Py_ssize_t size = buffer.size + n_items
    if size >= buffer.capacity:
        reserve(buffer, 2 * size + 64, item_size)
    buffer.size = size
    return <char*>buffer.data + (size - n_items) * item_size


cdef inline copy_out(const Buffer* buffer, dtype):
    import numpy

    array = numpy.empty(buffer.size, dtype)
    cdef void* target = <void*>address(array)
    cdef size_t n_bytes = array.nbytes
    cdef PyThreadState* state = drop_gil(n_bytes // 16)
    if n_bytes:
        memcpy(target, buffer.data, n_bytes)
    retake_gil(state)
    return array
