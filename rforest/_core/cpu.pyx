"""What this processor can run."""

cdef extern from *:
    """
    #if defined(__x86_64__) && defined(__GNUC__)
    #define rforest_has_avx2() (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"))
    #else
    #define rforest_has_avx2() 0
    #endif
    """
    bint rforest_has_avx2()


def has_avx2():
    return rforest_has_avx2()
