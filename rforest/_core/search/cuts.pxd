"""Collect cuts from any number of orders, score them together, and keep the best.

A search only has to find the sums on the left of cuts. A cut's *id* is its order's priority above
the last key on its left, and among equal gains the lowest id wins. So cuts may come in any
sequence.
"""
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from ..base.lanes cimport (
    LANES, PADDING, bits_of, from_bits, largest, load, long_if_equal, long_load, long_smallest,
    long_splat, long_store, lvec, n_vectors, specialised, splat, store, vec, vmax, vmin,
)
from ..base.network cimport MAX_SORTED_KEYS, Keys
from ..base.runtime cimport scratch
from ..criterion.gains cimport (
    ILLEGAL, contrast_of, has_one_quadratic_sum, if_enough_rows, if_heavy_enough, left_of,
    legal_gain,
)
from ..criterion.node cimport Limits, Node, most_words
from ..criterion.sums cimport Cuts, Field, Terms, to_units, unpack, values_in


cdef enum:
    MAX_CUTS = MAX_SORTED_KEYS
    MAX_WORDS = 1 << 15  # of a list, unless that leaves it fewer than MIN_CUTS
    MIN_CUTS = 64
    USUAL_CUTS = 512  # a list is scored at this length, while it is still in the cache


cdef struct Order:
    # Rows with a key each. A cut parts the rows up to some key from the others.
    Keys keys
    Terms terms
    int64_t first_id  # that of a cut after key 0
    int direction  # of a monotonic constraint along the keys
    bint is_whole  # its rows are the node's; otherwise some stand for several of those


cdef struct Best:
    double gain
    int64_t id


cdef struct CutList:
    int64_t* words  # word j of cut c is `words[j * stride + c]`; all 0 in a cut that is none
    int64_t* ids
    double* gains
    Py_ssize_t stride
    Py_ssize_t n
    int direction


cdef struct Scorer:
    const Node* node
    CutList cuts
    Py_ssize_t n_words  # for which a list has room
    Py_ssize_t capacity  # in cuts, for this node
    Best best


cdef inline int64_t first_id_of(Py_ssize_t priority) noexcept nogil:
    return <int64_t>priority << 32


cdef inline Py_ssize_t priority_of(int64_t cut_id) noexcept nogil:
    return cut_id >> 32


cdef inline int32_t last_key_of(int64_t cut_id) noexcept nogil:
    return <int32_t>cut_id


cdef inline bint could_win(const Best* best, int64_t cut_id, double gain) noexcept nogil:
    return (gain > best.gain) | ((gain == best.gain) & (cut_id < best.id))


cdef inline void offer(Best* best, int64_t cut_id, double gain) noexcept nogil:
    if could_win(best, cut_id, gain):
        best[0] = Best(gain, cut_id)


cdef inline void offer_likely(Best* best, int64_t cut_id, double gain) noexcept nogil:
    """The same without a branch, for cuts that often win."""
    best.id += (cut_id - best.id) & -<int64_t>could_win(best, cut_id, gain)
    best.gain = max(gain, best.gain)


cdef inline int64_t* allocate_words(const Scorer* scorer, list memory) except NULL:
    """Return room for a list's words, with some before them for the cut that precedes the first."""
    cdef Py_ssize_t n_spare = 4 * PADDING * most_words(scorer.node.targets)
    return <int64_t*>scratch(memory, scorer.n_words + n_spare, sizeof(int64_t)) + PADDING


cdef inline int allocate_cuts(const Scorer* scorer, CutList* cuts, list memory) except -1:
    cuts.words = allocate_words(scorer, memory)
    cuts.ids = <int64_t*>scratch(memory, MAX_CUTS, sizeof(int64_t))
    cuts.gains = <double*>scratch(memory, MAX_CUTS, sizeof(double))
    return 0


cdef inline int allocate_scorer(Scorer* scorer, list memory, const Node* node) except -1:
    scorer.node = node
    scorer.n_words = max(<Py_ssize_t>MAX_WORDS, 2 * MIN_CUTS * most_words(node.targets))
    return allocate_cuts(scorer, &scorer.cuts, memory)


cdef inline Py_ssize_t room_for_cuts(const Scorer* scorer, Py_ssize_t width) noexcept nogil:
    return MAX_CUTS if width * MAX_CUTS <= scorer.n_words else scorer.n_words // width


cdef inline Py_ssize_t stride_for(Py_ssize_t n_cuts) noexcept nogil:
    """Leave padding. An odd number of cache lines keeps the words in different cache sets."""
    return (n_cuts + 15) // 8 * 8 | 8


cdef inline void start_scoring(Scorer* scorer) noexcept nogil:
    scorer.capacity = room_for_cuts(scorer, scorer.node.layout.n_words)
    scorer.cuts.stride = stride_for(scorer.capacity)
    scorer.cuts.n = 0


cdef inline void weigh_classes(const Node* node, const CutList* cuts) noexcept nogil:
    """Terms with slots leave the weight to be found, as the total of the first output's classes."""
    cdef Field field = node.layout.fields[0]
    cdef Py_ssize_t vector, s
    cdef int64_t* words
    cdef vec weight
    for vector in range(n_vectors(cuts.n)):
        words = cuts.words + vector * LANES
        weight = splat(0)
        for s in range(1, node.classes.output_ends[0]):
            weight += left_of(node, Cuts(words, cuts.stride), s)
        long_store(words, long_load(words) & long_splat(~field.mask) | to_units(field, weight))


cdef inline specialised score_one_sum(
    const Node* node, const CutList* cuts, bint is_plain, vec* highest
) noexcept nogil:
    """The commonest case. If it `is_plain`, with one word and no limits, every cut is legal but
    one with an empty side. That gains 0 / 0, which no comparison lets win.
    """
    cdef Field weights = node.layout.fields[0], sums = node.layout.fields[1]
    cdef Field counts = node.layout.count
    cdef Limits limits = node.limits
    cdef CutList own = cuts[0]
    cdef bint counts_rows = node.layout.counts_rows
    cdef vec weight = splat(node.totals[0]), total = splat(node.totals[1])
    cdef vec left, right, n_left, gain, top = splat(ILLEGAL)
    cdef vec n_rows = splat(node.rows.n - node.n_uncounted)
    cdef Py_ssize_t at = 0
    weights.shift, sums.word = 0, 0 if is_plain else sums.word
    while at < own.n:
        left = unpack(weights, long_load(own.words + at))
        right = weight - left
        gain = contrast_of(values_in(&sums, own.words + at, own.stride), total, left, right)
        gain = gain * gain / (left * right)
        if not is_plain:
            gain = if_heavy_enough(&limits, left, right, gain)
        if not is_plain and counts_rows:
            n_left = values_in(&counts, own.words + at, own.stride)
            gain = if_enough_rows(&limits, left, right, n_left, n_rows - n_left, gain)
        store(own.gains + at, gain)
        top = vmax(gain, top)
        at += LANES
    highest[0] = top


cdef inline vec score_any(const Node* node, const CutList* cuts) noexcept nogil:
    cdef vec gain, top = splat(ILLEGAL)
    cdef Py_ssize_t vector
    if node.terms.slots:
        weigh_classes(node, cuts)
    for vector in range(n_vectors(cuts.n)):
        gain = legal_gain(node, Cuts(cuts.words + vector * LANES, cuts.stride), cuts.direction)
        store(cuts.gains + vector * LANES, gain)
        top = vmax(gain, top)
    return top


cdef inline int64_t lowest_id_with(const CutList* cuts, double gain) noexcept nogil:
    """Ids are compared as the last bits of doubles, since few processors have a 64-bit minimum."""
    cdef lvec two = bits_of(splat(2)), none = bits_of(splat(INFINITY))
    cdef vec lowest = from_bits(none)
    cdef Py_ssize_t at, vector
    for vector in range(n_vectors(cuts.n)):
        at = vector * LANES
        lowest = vmin(lowest, from_bits(
            long_if_equal(load(cuts.gains + at), splat(gain), long_load(cuts.ids + at) + two, none)
        ))
    return long_smallest(bits_of(lowest) - two)


cdef inline void score_cuts(const Node* node, const CutList* cuts, Best* best) noexcept nogil:
    cdef Py_ssize_t j
    cdef vec top
    for j in range(node.layout.n_words):
        long_store(cuts.words + j * cuts.stride + cuts.n, long_splat(0))
    if not has_one_quadratic_sum(node) or cuts.direction:
        top = score_any(node, cuts)
    elif node.layout.n_words == 1 and not node.limits.are_set:
        score_one_sum(node, cuts, True, &top)
    else:
        score_one_sum(node, cuts, False, &top)
    cdef double gain = largest(top)
    if gain >= best.gain and gain != ILLEGAL:
        offer(best, lowest_id_with(cuts, gain), gain)


cdef inline void score_waiting(Scorer* scorer) noexcept nogil:
    if scorer.cuts.n:
        score_cuts(scorer.node, &scorer.cuts, &scorer.best)
        scorer.cuts.n = 0


cdef inline specialised make_room(Scorer* scorer, Py_ssize_t n_cuts, int direction) noexcept nogil:
    """Prepare the list for up to `capacity` more cuts of one direction."""
    cdef CutList* cuts = &scorer.cuts
    if (cuts.n + n_cuts > min(scorer.capacity, <Py_ssize_t>USUAL_CUTS)) | (
        cuts.direction != direction
    ):
        score_waiting(scorer)
        cuts.direction = direction


cdef inline void write_cut(Scorer* scorer, const int64_t* words, int64_t cut_id) noexcept nogil:
    """Write a cut after the last. It counts once the list's length is raised."""
    cdef CutList cuts = scorer.cuts
    cdef Py_ssize_t j
    for j in range(scorer.node.layout.n_words):
        cuts.words[j * cuts.stride + cuts.n] = words[j]
    cuts.ids[cuts.n] = cut_id
