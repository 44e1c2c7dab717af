"""Give each code of a few features a bin, and fill the bins straight from the table.

No keys are read, and the features share the loads of each row's id and terms.
"""
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t

from ..base.lanes cimport (
    INT_LANES, add_words, int_load, int_splat, minus_one_if_equal, sign_bits, specialised,
)
from ..criterion.node cimport Node
from ..data.table cimport Feature, code_at
from .cuts cimport Scorer, make_room
from .histogram cimport Histogram, list_bins, merge_copies


cdef enum:
    FEATURES_IN_GROUP = 4
    MAX_STORED_WORDS = 2048  # in one feature's bins
    FEATURE_STRIDE = MAX_STORED_WORDS + 72  # so that the features' first bins share no cache set
    # Codes of one byte have a second copy of their bins, since neighbouring rows often share one.
    SECOND_COPY = FEATURES_IN_GROUP * FEATURE_STRIDE


cdef inline specialised add_row_to_group(
    int64_t* words, const uint8_t** codes, int n_features, int code_size, int width, size_t row,
    const int64_t* terms,
) noexcept nogil:
    cdef int64_t own[2]
    cdef size_t code
    cdef int j
    own[0], own[1] = terms[0], terms[width - 1]  # which the stores below cannot change
    for j in range(n_features):
        code = codes[j][row] if code_size == 1 else (<const uint16_t*>codes[j])[row]
        add_words(words + j * FEATURE_STRIDE + code * width, own, width)


cdef inline specialised add_rows_to_group(
    int64_t* words, const Node* node, const Feature** features, int n_features, int code_size,
    int width,
) noexcept nogil:
    cdef const uint8_t* codes[FEATURES_IN_GROUP]
    cdef const int32_t* ids = node.rows.ids
    cdef const int64_t* terms = node.terms.values
    cdef size_t second, i = 0, n = node.rows.n
    cdef int j
    for j in range(n_features):
        codes[j] = features[j].codes
    while i + 1 < n:
        for second in range(2):
            add_row_to_group(
                words + second * SECOND_COPY * (code_size == 1), codes, n_features, code_size,
                width, <uint32_t>ids[i + second], terms + (i + second) * width,
            )
        i += 2
    if i < n:
        add_row_to_group(
            words, codes, n_features, code_size, width, <uint32_t>ids[i], terms + i * width
        )


cdef inline specialised fill_group_of_size(
    int64_t* words, const Node* node, const Feature** features, int n, int code_size, int width
) noexcept nogil:
    if n == 4:
        add_rows_to_group(words, node, features, 4, code_size, width)
    elif n == 3:
        add_rows_to_group(words, node, features, 3, code_size, width)
    elif n == 2:
        add_rows_to_group(words, node, features, 2, code_size, width)
    else:
        add_rows_to_group(words, node, features, 1, code_size, width)


cdef inline void fill_group(
    int64_t* words, const Node* node, const Feature** features, int n
) noexcept nogil:
    """The features' codes are all of one byte or all of two, and terms have one word or two."""
    cdef bint has_bytes = features[0].coding.code_size == 1
    if node.layout.n_words == 1 and has_bytes:
        fill_group_of_size(words, node, features, n, 1, 1)
    elif node.layout.n_words == 1:
        fill_group_of_size(words, node, features, n, 2, 1)
    elif has_bytes:
        fill_group_of_size(words, node, features, n, 1, 2)
    else:
        fill_group_of_size(words, node, features, n, 2, 2)


cdef inline bint are_zero(const int32_t* halves) noexcept nogil:
    return not sign_bits(~minus_one_if_equal(int_load(halves), int_splat(0)))


cdef inline specialised drop_empty_ends(Histogram* bins) noexcept nogil:
    """Some bin has rows. A few empty ones may stay, whose cuts repeat others or gain nothing."""
    cdef const int32_t* halves = <const int32_t*>bins.words
    cdef int shift = bins.width  # a bin has two halves for each of its one or two words
    cdef Py_ssize_t first = 0, last = ((bins.n_bins << shift) - 1) & -INT_LANES
    while are_zero(halves + first):
        first += INT_LANES
    while are_zero(halves + last):
        last -= INT_LANES
    bins.low = first >> shift
    bins.n_bins = min((last + INT_LANES - 1 >> shift) + 1, bins.n_bins) - bins.low
    bins.words += bins.low * bins.width


cdef inline bint list_stored_bins(
    Scorer* scorer, int64_t* words, const Feature* feature, int64_t first_id
) noexcept nogil:
    """List the cuts between a feature's bins, and empty them. Return False if it is constant."""
    cdef const Node* node = scorer.node
    cdef size_t width = node.layout.n_words, code_size = feature.coding.code_size
    cdef Histogram bins = Histogram(words, 0, 0, width, feature.coding.n_uniques)
    cdef int64_t* of_first_row = words + width * code_at(feature.codes, code_size, node.rows.ids[0])
    if code_size == 1:
        merge_copies(words, bins.n_bins * width, 2, SECOND_COPY)
    if of_first_row[0] == node.total_words[0]:  # the first word holds the weight
        of_first_row[0] = of_first_row[width - 1] = 0
        return False
    drop_empty_ends(&bins)
    make_room(scorer, bins.n_bins, 0)
    list_bins(bins, bins.n_bins - 1, first_id, &scorer.cuts)
    return True
