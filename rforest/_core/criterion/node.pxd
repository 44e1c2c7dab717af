"""The node being split. `describe` fills it in, and the searches only read it."""
from libc.math cimport ceil, fabs
from libc.stdint cimport int32_t, int64_t, uint64_t

from ..base.floats cimport unit_scale
from ..base.lanes cimport (
    INT_LANES, bit_length, int_load, int_splat, int_sum, ivec, minus_one_if_within,
)
from ..base.network cimport Keys, find_range
from ..base.runtime cimport scratch
from ..data.settings cimport MAX_COUNT, Gain, Rows, Targets
from .sums cimport FRACTION_BITS, N_EMPTY_ROWS, WORD_BITS, Field, Layout, Terms, add_field, value_in


cdef enum:
    # Classes get dense terms of up to this many words, in nodes of up to this many rows.
    MAX_DENSE_WORDS = 32
    MAX_DENSE_ROWS = 256
    SPARE_WORDS = 8  # that a vector may run over


cdef struct Limits:
    # What a child must satisfy, in the units of the sums.
    bint are_set
    double min_rows
    double min_weight
    double lower
    double upper
    double min_uncounted  # rows, for effects (see effects.pxd); otherwise 0


cdef struct Scale:
    # A target y enters the sums as (y - origin) * target, which lies in [0, 1].
    double* origins  # per output
    double target
    double weight


cdef struct Classes:
    int32_t* field_of  # per class in the node: the number of its sum, or 0 if it has none
    int32_t* class_of  # per sum
    Py_ssize_t* output_ends  # the sum after each output's last
    bint are_pairs  # no output has more than two classes, and only the second has a sum


cdef struct Entropy:
    # See entropy.pxd.
    bint is_used
    double* table
    int32_t length
    double of_node  # in nats, times its weight


cdef struct Node:
    const Targets* targets
    Rows rows
    uint64_t seed
    double* weights  # per row and scaled, unless the tags hold them

    Gain gain
    Scale scale
    Classes classes
    Layout layout
    Terms terms
    int64_t* total_words
    double* totals  # the same, field by field
    Limits limits
    Py_ssize_t n_uncounted  # rows that the terms do not count, as those of effects may not
    Entropy entropy
    bint is_counted  # see counts.pxd
    bint has_terms  # a counted node gets them only if it needs them
    bint needs_sweep  # no other search suits it


cdef inline Py_ssize_t most_words(const Targets* targets) noexcept nogil:
    return 2 + max(targets.n_classes, targets.n_outputs) + SPARE_WORDS


cdef inline Py_ssize_t room_for_terms(const Targets* targets, Py_ssize_t n_rows) noexcept nogil:
    cdef Py_ssize_t width = targets.n_outputs + 2 + SPARE_WORDS
    return max(
        (n_rows + N_EMPTY_ROWS) * width, (MAX_DENSE_ROWS + N_EMPTY_ROWS) * MAX_DENSE_WORDS
    ) + most_words(targets) * (2 * N_EMPTY_ROWS + targets.n_outputs + 1)


cdef inline int allocate_node(
    Node* node, list memory, const Targets* targets, Py_ssize_t n_rows
) except -1:
    cdef Py_ssize_t n_outputs = targets.n_outputs, n_words = most_words(targets)
    node.targets = targets
    node.weights = <double*>scratch(memory, n_rows, sizeof(double))
    node.scale.origins = <double*>scratch(memory, n_outputs, sizeof(double))
    node.classes.field_of = <int32_t*>scratch(memory, targets.n_classes, sizeof(int32_t))
    node.classes.class_of = <int32_t*>scratch(memory, targets.n_classes + 1, sizeof(int32_t))
    node.classes.output_ends = <Py_ssize_t*>scratch(memory, n_outputs, sizeof(Py_ssize_t))
    node.layout.fields = <Field*>scratch(memory, n_words, sizeof(Field))
    node.terms.values = <int64_t*>scratch(memory, room_for_terms(targets, n_rows), sizeof(int64_t))
    node.total_words = <int64_t*>scratch(memory, n_words, sizeof(int64_t))
    node.totals = <double*>scratch(memory, n_words, sizeof(double))
    return 0


cdef inline double weight_at(const Node* node, Py_ssize_t i) noexcept nogil:
    return node.rows.tags[i] & MAX_COUNT if node.rows.tags else node.weights[i]


cdef inline int32_t least_whole_weight(const Node* node) noexcept nogil:
    """Return what a side must weigh, if weights are whole."""
    return max(<int32_t>ceil(node.limits.min_weight), 1) if node.limits.are_set else 1


cdef inline void read_ranks(const Node* node, Py_ssize_t output, Keys* ranks) noexcept nogil:
    """Read the ranks of the rows' targets or times."""
    cdef const int32_t* labels = node.targets.labels + output
    cdef Py_ssize_t i, n_outputs = node.targets.n_outputs
    for i in range(node.rows.n):
        ranks.values[i] = labels[node.rows.ids[i] * n_outputs]
    ranks.n = node.rows.n
    find_range(ranks)


cdef inline uint64_t feature_seed(uint64_t node_seed, int32_t feature) noexcept nogil:
    """Each feature gets a random stream of its own, so that skipping one changes no other."""
    return node_seed ^ <uint64_t>(feature + 1) << 32


# Steps that all kinds of terms share


cdef inline int32_t count_draws(Rows rows) noexcept nogil:
    cdef ivec total = int_splat(0)
    cdef Py_ssize_t at = 0
    while at < rows.n:
        total += int_load(rows.tags + at) & int_splat(MAX_COUNT) & minus_one_if_within(at, rows.n)
        at += INT_LANES
    return int_sum(total)


cdef inline void round_weights(Node* node) noexcept nogil:
    """Scale fractional weights to a total below 1, and round them. None rounds to zero."""
    cdef double weight, bias = 1.5 * 2.0 ** (52 - FRACTION_BITS)
    cdef double total = 0, other_total = 0  # in turn, so that an addition waits half as long
    cdef const double* given = node.targets.weights
    cdef const int32_t* ids = node.rows.ids
    cdef double* weights = node.weights
    cdef Py_ssize_t i, n = node.rows.n
    for i in range(n):
        weights[i] = given[ids[i]]
        total, other_total = other_total, total + fabs(weights[i])
    cdef double scale = unit_scale(total + other_total)
    for i in range(n):
        weight = (weights[i] * scale + bias) - bias
        weights[i] = weight if weight != 0 else 2.0 ** -FRACTION_BITS
    node.scale.weight = scale


cdef inline int weigh_rows(Node* node) noexcept nogil:
    """Return the bits that a field needs to hold the node's weight."""
    cdef int32_t weight
    if node.rows.tags:
        node.scale.weight = 1
        node.totals[0] = weight = count_draws(node.rows)
        return bit_length(weight)
    round_weights(node)
    return WORD_BITS if node.targets.negative_weights else FRACTION_BITS + 1


cdef inline Field add_weight_field(Node* node, int n_bits) noexcept nogil:
    return add_field(&node.layout, n_bits, 0 if node.rows.tags else -FRACTION_BITS)


cdef inline void start_layout(Node* node, int weight_bits) noexcept nogil:
    cdef Layout* layout = &node.layout
    layout.n_words = 1
    layout.used_bits = 0
    layout.fields[0] = add_weight_field(node, weight_bits)
    if layout.counts_rows:
        layout.count = add_field(layout, bit_length(node.rows.n), 0)


cdef inline void use_dense_terms(Node* node) noexcept nogil:
    cdef Layout* layout = &node.layout
    layout.n_words += layout.n_words == 3  # four words are added at once
    node.terms.slots = NULL
    node.terms.width = layout.n_words


cdef inline int64_t count_term(const Layout* layout) noexcept nogil:
    return 1LL << layout.count.shift if layout.counts_rows else 0


cdef inline void read_totals(Node* node) noexcept nogil:
    cdef Py_ssize_t s
    for s in range(node.layout.n_sums + 1):
        node.totals[s] = value_in(node.layout.fields + s, node.total_words)
