"""What was compiled, and what of it this processor can run. meson.build writes builds.h."""

cdef extern from "builds.h":
    const char* COMPILED_BUILDS
    bint RUNS_AVX2
    bint RUNS_AVX512


def instruction_sets():
    """Return the names of the builds that could run here, fastest last."""
    runs = {"baseline": True, "avx2": RUNS_AVX2, "avx512": RUNS_AVX512}
    return [name for name in runs if runs[name]]


def compiled_builds():
    return COMPILED_BUILDS.decode().split()
