"""What a set of rows predicts. Unlike the search, this uses the weights and targets as given."""
from libc.float cimport DBL_EPSILON
from libc.math cimport fabs, log
from libc.stdint cimport int32_t, int64_t, uint32_t

from ..base.floats cimport unit_scale
from ..base.lanes cimport (
    INT_LANES, greater_bits, int_load, int_splat, int_sum, ivec, largest, minus_one_if_within,
    splat,
)
from ..base.runtime cimport Buffer, extend, scratch
from ..base.sorting cimport index_of, item_of, sort_items
from ..criterion.gains cimport divergence
from ..data.settings cimport ABSOLUTE, LOGARITHMIC, MAX_COUNT, Gain, Rows, Targets, label_at


cdef struct Summary:
    const Targets* targets
    Gain gain
    Rows rows
    double weight
    double weight_scale  # keeps products of weights and targets finite

    # Classification: the classes of one output, largest share first.
    Py_ssize_t n_present
    int32_t* present
    double* shares  # per class

    # Scratch.
    int32_t* is_present  # per class; all zero between uses
    int64_t* items
    int64_t* spare_items


cdef struct ShareTable:
    # Runs of classes and their shares, each at least two long so that most need no loop.
    Buffer* classes  # uint32; the highest bit says that the run goes on
    Buffer* shares
    int64_t* pure_run  # per class, where the run that pure leaves share starts; or -1


cdef inline int allocate_summary(
    Summary* summary, list memory, const Targets* targets, Gain gain, Py_ssize_t n_rows
) except -1:
    cdef Py_ssize_t n_sorted = n_rows if gain == ABSOLUTE else 0
    summary.targets = targets
    summary.gain = gain
    summary.present = <int32_t*>scratch(memory, targets.n_classes, sizeof(int32_t))
    summary.shares = <double*>scratch(memory, targets.n_classes, sizeof(double))
    summary.is_present = <int32_t*>scratch(memory, targets.n_classes, sizeof(int32_t))
    summary.items = <int64_t*>scratch(memory, n_sorted, sizeof(int64_t))
    summary.spare_items = <int64_t*>scratch(memory, n_sorted, sizeof(int64_t))
    return 0


cdef inline double given_weight(const Summary* summary, Py_ssize_t i) noexcept nogil:
    if summary.rows.tags:
        return summary.rows.tags[i] & MAX_COUNT
    return summary.targets.weights[summary.rows.ids[i]]


cdef inline void start_summary(Summary* summary, Rows rows) noexcept nogil:
    summary.rows = rows
    cdef double weight = given_weight(summary, 0)
    cdef Py_ssize_t i
    for i in range(1, rows.n):
        weight += given_weight(summary, i)
    summary.weight = weight
    summary.weight_scale = unit_scale(fabs(weight))


cdef inline void set_pure(Summary* summary, int32_t label) noexcept nogil:
    summary.n_present = 1
    summary.present[0] = label
    summary.shares[label] = 1


cdef inline int32_t weight_if_pure(const int32_t* tags, int32_t n_rows) noexcept nogil:
    """Return the weight of rows whose tags hold classes, or 0 if those differ."""
    cdef ivec own, within, weight = int_splat(0), differing = weight
    cdef int32_t at = 0
    while True:
        own, within = int_load(tags + at), minus_one_if_within(at, n_rows)
        weight += own & int_splat(MAX_COUNT) & within
        differing |= (own ^ int_splat(tags[0])) & within
        at += INT_LANES
        if at >= n_rows:
            return 0 if greater_bits(differing, int_splat(MAX_COUNT)) else int_sum(weight)


cdef inline double number_at(
    const Summary* summary, Py_ssize_t i, Py_ssize_t output
) noexcept nogil:
    return summary.targets.numbers[summary.rows.ids[i] * summary.targets.n_outputs + output]


cdef inline double weight_at(const Summary* summary, Py_ssize_t i) noexcept nogil:
    return given_weight(summary, i) * summary.weight_scale


cdef inline double mean_of(const Summary* summary, Py_ssize_t output) noexcept nogil:
    """Average the differences from the heaviest row, so that equal targets give themselves."""
    cdef Py_ssize_t i, heaviest = 0
    cdef double total = 0
    if not summary.targets.whole_weights:
        for i in range(summary.rows.n):
            heaviest = i if weight_at(summary, i) > weight_at(summary, heaviest) else heaviest
    cdef double origin = number_at(summary, heaviest, output)
    for i in range(summary.rows.n):
        total += weight_at(summary, i) * (number_at(summary, i, output) - origin)
    return origin + total / (summary.weight * summary.weight_scale)


cdef inline double median_of(Summary* summary, Py_ssize_t output) noexcept nogil:
    """Return the weighted median; the mean of two, if they halve the weight."""
    cdef Py_ssize_t i = 0, n = summary.rows.n
    cdef double below = 0, half = summary.weight * summary.weight_scale / 2
    cdef double rounding = 0 if summary.targets.whole_weights else 1e-14 + n * DBL_EPSILON
    for i in range(n):
        summary.items[i] = item_of(label_at(summary.targets, summary.rows, i, output), i)
    sort_items(summary.items, summary.spare_items, n)
    for i in range(n):
        below += weight_at(summary, index_of(summary.items[i]))
        if below >= half * (1 - rounding):
            break
    cdef double median = number_at(summary, index_of(summary.items[i]), output)
    if i + 1 < n and below <= half * (1 + rounding):
        median += (number_at(summary, index_of(summary.items[i + 1]), output) - median) / 2
    return median


cdef inline double value_of(Summary* summary, Py_ssize_t output) noexcept nogil:
    if summary.rows.n == 1:
        return number_at(summary, 0, output)
    if summary.gain == ABSOLUTE:
        return median_of(summary, output)
    return mean_of(summary, output)


cdef inline double half_deviance(double y, double value, double scale) noexcept nogil:
    if 0.5 < y / value < 2:
        return value * scale * largest(divergence(splat(1), splat((y - value) / value)))
    if y > 0 and value > 0:
        return y * scale * (log(y) - log(value)) - (y - value) * scale
    return (value - y) * scale


cdef inline double loss_of(const Summary* summary, Py_ssize_t output, double value) noexcept nogil:
    """Return the mean loss around `value`, with the targets multiplied by their scale."""
    cdef double y, size, total = 0, scale = summary.targets.scale
    cdef Py_ssize_t i
    if summary.gain == LOGARITHMIC:
        for i in range(summary.rows.n):
            y = number_at(summary, i, output)
            total += weight_at(summary, i) * half_deviance(y, value, scale)
    else:
        for i in range(summary.rows.n):
            size = fabs((number_at(summary, i, output) - value) * scale)
            total += weight_at(summary, i) * (size if summary.gain == ABSOLUTE else size * size)
    return max(total / (summary.weight * summary.weight_scale), 0)


cdef inline void find_shares(Summary* summary, Py_ssize_t output) noexcept nogil:
    cdef int32_t* present = summary.present
    cdef double* shares = summary.shares
    cdef Py_ssize_t i, n = 0, likeliest = 0
    cdef int32_t label = label_at(summary.targets, summary.rows, 0, output), differing = 0
    for i in range(summary.rows.n):
        differing |= label ^ label_at(summary.targets, summary.rows, i, output)
    if not differing:
        set_pure(summary, label)
        return
    for i in range(summary.rows.n):
        label = label_at(summary.targets, summary.rows, i, output)
        if not summary.is_present[label]:
            summary.is_present[label] = True
            shares[label] = 0
            present[n] = label
            n += 1
        shares[label] += given_weight(summary, i)
    for i in range(n):
        label = present[i]
        summary.is_present[label] = False
        shares[label] /= summary.weight
        if shares[label] > shares[present[likeliest]] or (
            shares[label] == shares[present[likeliest]] and label < present[likeliest]
        ):
            likeliest = i
    present[0], present[likeliest] = present[likeliest], present[0]
    summary.n_present = n


cdef inline double constrained_value(Summary* summary) noexcept nogil:
    """Return what a monotonic constraint is about: the value, or the share of class 1."""
    if summary.targets.numbers:
        return value_of(summary, 0)
    find_shares(summary, 0)
    if summary.n_present == 1:
        return summary.present[0]
    return summary.shares[1]


cdef inline void set_positive_share(Summary* summary, double share) noexcept nogil:
    summary.n_present = 2
    summary.shares[0] = 1 - share
    summary.shares[1] = share
    summary.present[0] = share > 0.5
    summary.present[1] = share <= 0.5


cdef inline int64_t store_shares(ShareTable* table, const Summary* summary) except -1 nogil:
    """Return where the run of the summary's shares starts."""
    cdef Py_ssize_t i, n = summary.n_present, length = max(n, 2)
    cdef int64_t start = table.classes.size
    cdef int32_t label = summary.present[0]
    if n == 1:
        if table.pure_run[label] >= 0:
            return table.pure_run[label]
        table.pure_run[label] = start
    cdef uint32_t* classes = <uint32_t*>extend(table.classes, length, sizeof(uint32_t))
    cdef double* shares = <double*>extend(table.shares, length, sizeof(double))
    for i in range(length):
        label = summary.present[min(i, n - 1)]
        classes[i] = label | <uint32_t>(i + 1 < length) << 31
        shares[i] = summary.shares[label] if i < n else 0
    return start
