"""What a kernel needs from the interpreter: memory, and a chance to be interrupted."""
from cpython.pystate cimport PyThreadState
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t


cdef extern from "Python.h":
    PyThreadState* PyEval_SaveThread()
    void PyEval_RestoreThread(PyThreadState* state)
    void Py_FatalError(const char* message) nogil
    const bint ASSERTIONS "RFOREST_ASSERTIONS"  # meson.build defines it


cdef enum:
    CACHE_LINE = 64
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


cdef struct Block:
    # Memory that is filled without the GIL, and then given to an array. Until then, its owner
    # frees `data`.
    void* data
    Py_ssize_t size
    size_t item_size


cdef int call_back(WorkMeter* meter) except -1 with gil
cdef const void* address(array) except? NULL
cdef list owner_for_worst_case()
cdef void* scratch(list owner, Py_ssize_t n_items, size_t item_size) except NULL
cdef int reserve(Buffer* buffer, Py_ssize_t capacity, size_t item_size) except -1 nogil
cdef copy_out(const Buffer* buffer, dtype)
cdef int allocate_block(Block* block, Py_ssize_t size, size_t item_size) except -1 nogil
cdef give_to_array(Block* block, shape, dtype)


cdef inline void expect(bint holds, const char* fault) noexcept nogil:
    """End the process if an invariant is broken. Without assertions, this compiles to nothing."""
    if ASSERTIONS and not holds:
        Py_FatalError(fault)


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


cdef inline void* extend(Buffer* buffer, Py_ssize_t n_items, size_t item_size) except NULL nogil:
    """Add `n_items` to the buffer and return the first. Earlier items may move."""
    cdef Py_ssize_t size = buffer.size + n_items
    if size >= buffer.capacity:
        reserve(buffer, 2 * size + 64, item_size)
    buffer.size = size
    return <char*>buffer.data + (size - n_items) * item_size
