"""Draw a node's features, and leave out those that are known to be constant in it.

Each node has its own random stream and undoes its draws, so no node's draws depend on another's.
"""
from libc.stdint cimport int32_t, uint64_t, uint8_t
from libc.string cimport memcpy, memset

from ..base.lanes cimport INT_LANES, int_load, int_store, n_int_vectors, specialised
from ..base.random cimport random_below
from ..base.runtime cimport scratch
from ..tree.structure cimport Span


cdef enum:
    MAX_CANDIDATES = 32
    COPIES_PER_SWAP = 16  # of features in the list, for the same time
    FEATURES_ALWAYS_COPIED = 32


cdef struct Candidate:
    int32_t feature
    int32_t draw


cdef struct Variants:
    # A node that draws the feature searches one of these, if there are any.
    const int32_t* features  # `n` for small nodes, and then `n` for large ones
    Py_ssize_t n
    Py_ssize_t least_large_rows


cdef struct DrawnFeature:
    int32_t feature  # the one to search
    int32_t source  # where in the list it came from
    int32_t reading  # which of the node's readings holds its codes; 0 for none
    int32_t low  # of those codes, unless the feature is plain
    int32_t high
    double threshold  # of its random cut


cdef struct Draws:
    int32_t* features  # those that the tree may use
    int32_t* unshuffled  # the same
    Py_ssize_t n_features
    const Variants* variants  # per feature, or NULL
    const int32_t* searchable  # by a small node: those features, or their variants in their place
    Py_ssize_t n_searchable
    int32_t* with_variants  # room for that list
    Span* constant_in  # per feature: the last node in which it was found constant

    # Per node.
    Span span
    uint64_t state
    const uint8_t* marks  # per feature, or NULL. Only features that bear `mark` may vary.
    uint8_t mark
    DrawnFeature* drawn
    Py_ssize_t n_drawn
    Py_ssize_t n_varying
    Candidate candidates[MAX_CANDIDATES]


cdef inline bint contains(const Span* span, int32_t start, int32_t stop) noexcept nogil:
    return (span.start <= start) & (stop <= span.stop)


cdef inline int allocate_draws(Draws* draws, list memory, Py_ssize_t n_features) except -1:
    draws.features = <int32_t*>scratch(memory, n_features, sizeof(int32_t))
    draws.unshuffled = <int32_t*>scratch(memory, n_features, sizeof(int32_t))
    draws.with_variants = <int32_t*>scratch(memory, n_features, sizeof(int32_t))
    draws.drawn = <DrawnFeature*>scratch(memory, n_features, sizeof(DrawnFeature))
    draws.constant_in = <Span*>scratch(memory, n_features + 1, sizeof(Span)) + 1
    return 0


cdef inline void list_variants(Draws* draws, const int32_t* features) noexcept nogil:
    cdef const Variants* variants
    cdef Py_ssize_t i, j, n = 0
    for i in range(draws.n_features):
        variants = draws.variants + features[i]
        draws.with_variants[n] = features[i]
        for j in range(variants.n):
            draws.with_variants[n + j] = variants.features[j]
        n += max(variants.n, 1)
    draws.searchable, draws.n_searchable = draws.with_variants, n


cdef inline void offer_features(
    Draws* draws, const int32_t* features, Py_ssize_t n, Py_ssize_t n_in_table
) noexcept nogil:
    """Start on a new tree. The caller keeps its features alive."""
    draws.n_features = draws.n_searchable = n
    draws.searchable = features
    if draws.variants:
        list_variants(draws, features)
    memcpy(draws.features, features, n * sizeof(int32_t))
    memcpy(draws.unshuffled, features, n * sizeof(int32_t))
    memset(draws.constant_in, 0, n_in_table * sizeof(Span))


cdef inline void start_draws(Draws* draws, Span span, uint64_t seed) noexcept nogil:
    draws.span = span
    draws.state = seed
    draws.marks = NULL
    draws.n_drawn = draws.n_varying = 0


cdef inline void note_variation(Draws* draws, int32_t feature, bint varies) noexcept nogil:
    draws.n_varying += varies
    (draws.constant_in + (feature | -varies))[0] = draws.span  # entry -1 is spare


cdef inline void note_constant(Draws* draws, int32_t feature) noexcept nogil:
    draws.constant_in[feature] = draws.span


cdef inline bint is_known_constant(const Draws* draws, int32_t feature, Span span) noexcept nogil:
    return contains(draws.constant_in + feature, span.start, span.stop)


cdef inline int32_t draw_variant(
    const Variants* of, int32_t n_rows, uint64_t* state
) noexcept nogil:
    cdef bint is_large = n_rows >= of.least_large_rows
    return of.features[is_large * of.n + random_below(state, of.n)]


cdef inline int32_t swap_in(
    int32_t* features, Py_ssize_t n_features, Py_ssize_t draw, uint64_t* state, DrawnFeature* drawn
) noexcept nogil:
    """Take a step of Fisher and Yates's shuffle."""
    cdef Py_ssize_t other = draw + random_below(state, n_features - draw)
    cdef int32_t feature = features[other]
    features[other] = features[draw]
    features[draw] = feature
    drawn[draw].source = other
    return feature


cdef inline int32_t draw_feature(Draws* draws) noexcept nogil:
    """Draw one feature, constant or not, where there are no variants."""
    draws.n_drawn += 1
    return swap_in(draws.features, draws.n_features, draws.n_drawn - 1, &draws.state, draws.drawn)


cdef inline specialised draw_in_turn(
    Draws* draws, Py_ssize_t n_wanted, Py_ssize_t most_draws, const uint8_t* marks,
    const Variants* variants, Py_ssize_t* n_found,
) noexcept nogil:
    cdef int32_t* features = draws.features
    cdef DrawnFeature* drawn = draws.drawn
    cdef const Span* constant_in = draws.constant_in
    cdef uint8_t mark = draws.mark
    cdef Py_ssize_t n = 0, draw = draws.n_drawn, n_features = draws.n_features
    cdef uint64_t state = draws.state
    cdef int32_t feature, start = draws.span.start, stop = draws.span.stop
    while (draw < most_draws) & (n < n_wanted):
        feature = swap_in(features, n_features, draw, &state, drawn)
        draw += 1
        if marks and marks[feature] != mark:
            continue
        if variants and variants[feature].n:
            feature = draw_variant(variants + feature, stop - start, &state)
        drawn[draw - 1].feature, drawn[draw - 1].reading = feature, 0
        draws.candidates[n] = Candidate(feature, draw - 1)
        n += not contains(constant_in + feature, start, stop)
    draws.state, draws.n_drawn, n_found[0] = state, draw, n


cdef inline Py_ssize_t draw_candidates(
    Draws* draws, Py_ssize_t n_wanted, Py_ssize_t most_draws
) noexcept nogil:
    """Draw until there are `n_wanted` candidates, or `most_draws` in all. Return their number."""
    cdef Py_ssize_t n
    if draws.marks or draws.variants:
        draw_in_turn(draws, n_wanted, most_draws, draws.marks, draws.variants, &n)
    else:  # the loop then fits the registers
        draw_in_turn(draws, n_wanted, most_draws, NULL, NULL, &n)
    return n


cdef inline void undo_draws(Draws* draws) noexcept nogil:
    cdef int32_t* features = draws.features
    cdef const int32_t* unshuffled = draws.unshuffled
    cdef const DrawnFeature* drawn = draws.drawn
    cdef Py_ssize_t i
    if draws.n_features <= FEATURES_ALWAYS_COPIED + COPIES_PER_SWAP * draws.n_drawn:
        for i in range(n_int_vectors(draws.n_features)):
            int_store(features + i * INT_LANES, int_load(unshuffled + i * INT_LANES))
        return
    for i in range(draws.n_drawn):
        features[i], features[drawn[i].source] = unshuffled[i], unshuffled[drawn[i].source]
