"""What this processor can run. The features are those that meson.build turns on."""

cdef extern from *:
    """
    #if defined(__x86_64__) && defined(__GNUC__)
    #define HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define HAS(feature) 0
    #endif
    #define RUNS_AVX2 (HAS("avx2") && HAS("bmi") && HAS("bmi2") && HAS("popcnt"))
    #define RUNS_AVX512 (HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl"))
    """
    bint RUNS_AVX2
    bint RUNS_AVX512

cdef extern from "builds.h":
    const char* COMPILED_BUILDS


def instruction_sets():
    """Return the names of the builds that could run here, fastest last."""
    return ["baseline", "avx2", "avx512"][: 1 + RUNS_AVX2 + (RUNS_AVX2 and RUNS_AVX512)]


def compiled_builds():
    return COMPILED_BUILDS.decode().split()
