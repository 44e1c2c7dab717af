"""Turn the sums of a category's levels into encodings: numbers that a tree splits like any others.

A *target encoding* is a level's mean score, shrunk towards the mean of all rows. A row's own score
would let a tree fit noise, so a row gets the mean of the other folds, and only new rows get that of
all. A *random encoding* ignores the scores.
"""
from libc.math cimport NAN, sqrt
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memset

from ..base.floats cimport float_key, key_float
from ..base.random cimport random_below, random_fraction
from ..base.runtime cimport address, scratch
from ..base.sorting cimport index_of, item_of, key_of, sort_items


cdef enum:
    N_FOLDS = 5
    MOST_PRIOR_ROWS = 100  # that the overall mean counts for in a level's mean
    FEWEST_RARE_LEVELS = 4  # on nine small tables this moved no R2 by more than 0.01


cdef struct Sums:
    double weight
    double score  # weighted


cdef struct LevelSums:
    # What a tree's rows add up to in one level. The sums of two sets of rows can be added.
    Sums folds[N_FOLDS]
    double squared_weights
    double squared_scores  # weighted


cdef struct Prior:
    double mean
    double weight
    double deviation  # of the scores


cdef struct Encoding:
    Py_ssize_t n_levels
    float* of_level  # for new rows
    int32_t* ranks  # per level and fold, into `values`
    float* values  # those of the tree's rows: distinct and rising
    Py_ssize_t n_values


cdef struct Encodings:
    # A tree's target encodings, and then as many random ones. The arrays are those of
    # `EncodingPlan` and `Encodings` in _forest/grow/encodings.py.
    Py_ssize_t n_encoded
    const int64_t* starts
    const double* rows_to_unfold
    float* of_level
    int32_t* ranks
    float* values
    int64_t* n_values

    # Scratch, per level and fold.
    int64_t* items
    int64_t* spare


cdef inline int read_encodings(Encodings* out, list memory, plan, encodings) except -1:
    """The caller keeps the plan and the encodings alive."""
    out.n_encoded = len(plan.encoded)
    out.starts = <const int64_t*>address(plan.starts)
    out.rows_to_unfold = <const double*>address(plan.rows_to_unfold)
    out.of_level = <float*>address(encodings.of_level)
    out.ranks = <int32_t*>address(encodings.ranks)
    out.values = <float*>address(encodings.values)
    out.n_values = <int64_t*>address(encodings.n_values)
    out.items = <int64_t*>scratch(memory, N_FOLDS * out.starts[out.n_encoded], sizeof(int64_t))
    out.spare = <int64_t*>scratch(memory, N_FOLDS * out.starts[out.n_encoded], sizeof(int64_t))
    return 0


cdef inline Encoding encoding_at(const Encodings* encodings, Py_ssize_t k) noexcept nogil:
    cdef int64_t start = encodings.starts[k]
    return Encoding(
        encodings.starts[k + 1] - start, encodings.of_level + start,
        encodings.ranks + start * N_FOLDS, encodings.values + start * N_FOLDS,
        encodings.n_values[k],
    )


cdef inline Sums total_of(const LevelSums* level) noexcept nogil:
    cdef Sums total = level.folds[0]
    cdef int fold
    for fold in range(1, N_FOLDS):
        total.weight += level.folds[fold].weight
        total.score += level.folds[fold].score
    return total


cdef inline bint is_rare(const LevelSums* level) noexcept nogil:
    """Tell whether a level has rows in just one fold."""
    cdef int fold, n_folds = 0
    for fold in range(N_FOLDS):
        n_folds += level.folds[fold].weight > 0
    return n_folds == 1


cdef inline Prior estimate_prior(const LevelSums* levels, Py_ssize_t n_levels) noexcept nogil:
    """Weigh the overall mean by the variance within levels over that between them.

    These come from a one-way analysis of variance, by moments, for rows of unequal weight.
    """
    cdef Sums level, total = Sums(0, 0)
    cdef double squares = 0, explained = 0, squared_weights = 0, squared_totals = 0, fitted = 0
    cdef Py_ssize_t i
    for i in range(n_levels):
        level = total_of(levels + i)
        if level.weight > 0:
            total.weight += level.weight
            total.score += level.score
            squares += levels[i].squared_scores
            explained += level.score * level.score / level.weight
            squared_weights += levels[i].squared_weights
            squared_totals += level.weight * level.weight
            fitted += levels[i].squared_weights / level.weight
    if total.weight <= fitted:  # no level has two rows
        return Prior(0, 0, 0)

    cdef double mean = total.score / total.weight, row = squared_weights / total.weight
    cdef double within = max(squares - explained, 0) / (total.weight - fitted)
    cdef double excess = explained - mean * total.score - within * (fitted - row)
    cdef double between = excess / (total.weight - squared_totals / total.weight)
    cdef double n_rows = within / between if within < MOST_PRIOR_ROWS * between else MOST_PRIOR_ROWS
    return Prior(mean, n_rows * row, sqrt(max(squares / total.weight - mean * mean, 0)))


cdef inline float shrunk_mean(Prior prior, double weight, double score) noexcept nogil:
    """Return it in standard deviations from the overall mean, so that float32 will do."""
    if weight <= 0 or prior.deviation == 0:
        return 0
    return (score - weight * prior.mean) / ((weight + prior.weight) * prior.deviation)


cdef inline Py_ssize_t list_means(
    Encoding* encoding, const LevelSums* levels, double rows_to_unfold, uint64_t* state,
    int64_t* items,
) noexcept nogil:
    """Encode each level, and list the encoding of each level and fold that has rows.

    In a large level a row's own score counts for little. All its rows then share one value, so that
    a tree can tell this level from others of the same mean.

    The other folds give a rare level the overall mean, which is what a new level gets. So rare
    levels show a tree what to expect of new ones. If there are few, they keep their own means, or
    one odd row would speak for every new level. So does the last level, which holds any missing
    values: those are no new level.
    """
    cdef Prior prior = estimate_prior(levels, encoding.n_levels)
    cdef Py_ssize_t i, fold, n = 0, n_rare = 0
    cdef Sums total, own
    cdef bint is_large, may_speak, is_unfolded
    cdef float mean
    for i in range(encoding.n_levels):
        n_rare += is_rare(levels + i)
    for i in range(encoding.n_levels):
        total = total_of(levels + i)
        mean = shrunk_mean(prior, total.weight, total.score)
        is_large = total.weight * total.weight > rows_to_unfold * levels[i].squared_weights
        if is_large:  # jitter separates levels of equal mean, which a balanced design has
            mean += 1e-3 * (random_fraction(state) - 0.5)
        encoding.of_level[i] = mean
        may_speak = n_rare >= FEWEST_RARE_LEVELS and i < encoding.n_levels - 1
        is_unfolded = is_large or (not may_speak and is_rare(levels + i))
        for fold in range(N_FOLDS):
            own = levels[i].folds[fold]
            if not is_unfolded:
                mean = shrunk_mean(prior, total.weight - own.weight, total.score - own.score)
            items[n] = item_of(float_key(mean), i * N_FOLDS + fold)
            n += own.weight > 0
    return n


cdef inline void rank_means(
    Encoding* encoding, int64_t* items, int64_t* spare, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i, last = -1
    cdef float value, previous = NAN
    sort_items(items, spare, n)
    # The rows that a tree did not draw are looked up too, and there may be no others.
    memset(encoding.ranks, 0, encoding.n_levels * N_FOLDS * sizeof(int32_t))
    encoding.values[0] = 0
    for i in range(n):
        value = key_float(key_of(items[i]))
        last += value != previous
        encoding.values[last] = previous = value
        encoding.ranks[index_of(items[i])] = last
    encoding.n_values = max(last + 1, 1)


cdef inline Py_ssize_t draw_level(
    const LevelSums* levels, Py_ssize_t n_levels, uint64_t* state
) noexcept nogil:
    """Return the level of a random row."""
    cdef double weight = 0
    cdef Py_ssize_t i
    for i in range(n_levels):
        weight += total_of(levels + i).weight
    weight *= random_fraction(state)
    for i in range(n_levels):
        weight -= total_of(levels + i).weight
        if weight < 0:
            return i
    return 0


cdef inline void encode_randomly(
    Encoding* encoding, const LevelSums* levels, uint64_t* state
) noexcept nogil:
    """Shuffle the levels, or as often keep their own order, as grades or postcodes deserve.

    Unknown levels follow a random row. So do those that the tree did not draw: in its own place
    among its neighbours, an out-of-bag row would be told more than a new one.
    """
    cdef Py_ssize_t i, fold, other
    cdef float* places = encoding.of_level
    for i in range(encoding.n_levels):
        places[i] = encoding.values[i] = i
    if random_below(state, 2):
        for i in range(1, encoding.n_levels):
            other = random_below(state, i + 1)
            places[i], places[other] = places[other], places[i]
    if total_of(levels).weight == 0:
        places[0] = places[draw_level(levels, encoding.n_levels, state)]
    for i in range(encoding.n_levels):
        if total_of(levels + i).weight == 0:
            places[i] = places[0]
        for fold in range(N_FOLDS):
            encoding.ranks[i * N_FOLDS + fold] = <int32_t>places[i]
    encoding.n_values = encoding.n_levels


cdef inline void encode_levels(
    Encodings* encodings, const LevelSums* sums, uint64_t seed
) noexcept nogil:
    """Make all encodings from the sums of each encoded feature's levels."""
    cdef Py_ssize_t k, n
    cdef const LevelSums* levels
    cdef Encoding encoding
    for k in range(2 * encodings.n_encoded):
        encoding = encoding_at(encodings, k)
        levels = sums + encodings.starts[k % encodings.n_encoded]
        if k < encodings.n_encoded:
            n = list_means(&encoding, levels, encodings.rows_to_unfold[k], &seed, encodings.items)
            rank_means(&encoding, encodings.items, encodings.spare, n)
        else:
            encode_randomly(&encoding, levels, &seed)
        encodings.n_values[k] = encoding.n_values
