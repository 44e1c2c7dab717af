"""Bootstrap draws, and the weights that they give the rows.

Other libraries recompute a tree's rows from its seed, so the draws must be those of
`numpy.random.RandomState(seed)`: Matsumoto and Nishimura's Mersenne Twister. Here it runs in
blocks, in vectors and without the GIL.
"""
import numpy as np

from cpython.pystate cimport PyThreadState
from libc.stdint cimport INT32_MAX, int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from ..base.lanes cimport (
    INT_LANES, PADDING, bit_length, count_bits, greater_bits, int_load, int_pack, int_splat,
    int_store, ivec, prepare_packing,
)
from ..base.random cimport next_random, random_below
from ..base.runtime cimport address, drop_gil, retake_gil, scratch

prepare_packing()

TREES_PER_BLOCK = 2 * TREES_PER_HALF
cdef uint64_t HALVING_STREAM = 1ULL << 61  # keeps a block's random numbers apart from a tree's


cdef enum:
    STATE_SIZE = 624  # a whole number of vectors
    LAG = 397
    N_FRACTIONS = STATE_SIZE >> 1  # in a block, since each takes two words


cdef enum:
    FILLS = -1  # in place of a count, for a unit that is kept back to fill a tree's leaves


cdef struct Twister:
    uint32_t state[STATE_SIZE]
    uint32_t words[STATE_SIZE]


cdef struct Stream:
    # A draw while it is made, a block at a time.
    const Draw* draw
    Py_ssize_t n_drawn
    Twister twister
    uint64_t state  # without replacement, in its place
    uint8_t* taken  # then a bit per choice
    int32_t block[STATE_SIZE + PADDING]


cdef void seed_twister(Twister* twister, uint32_t seed) noexcept nogil:
    cdef uint32_t i
    for i in range(STATE_SIZE):
        twister.state[i] = seed
        seed = 1812433253U * (seed ^ seed >> 30) + i + 1


cdef inline uint32_t twist(uint32_t word, uint32_t following, uint32_t lagged) noexcept nogil:
    cdef uint32_t joined = word & 0x80000000U | following & 0x7FFFFFFFU
    return lagged ^ joined >> 1 ^ (0U - (joined & 1U)) & 0x9908B0DFU


cdef void next_words(Twister* twister) noexcept nogil:
    cdef uint32_t* state = twister.state
    cdef uint32_t word
    cdef Py_ssize_t i
    for i in range(STATE_SIZE - LAG):
        state[i] = twist(state[i], state[i + 1], state[i + LAG])
    for i in range(STATE_SIZE - LAG, STATE_SIZE - 1):
        state[i] = twist(state[i], state[i + 1], state[i + LAG - STATE_SIZE])
    state[STATE_SIZE - 1] = twist(state[STATE_SIZE - 1], state[0], state[LAG - 1])
    for i in range(STATE_SIZE):
        word = state[i] ^ state[i] >> 11
        word ^= word << 7 & 0x9D2C5680U
        word ^= word << 15 & 0xEFC60000U
        twister.words[i] = word ^ word >> 18


cdef Py_ssize_t draw_uniformly(Twister* twister, int32_t n, int32_t* block) noexcept nogil:
    """Go on as `RandomState.randint(n)`, which skips what is too large. Return how many came."""
    cdef ivec words, mask = int_splat((1ULL << bit_length(n - 1)) - 1)
    cdef Py_ssize_t i, n_drawn = 0
    cdef unsigned int kept
    next_words(twister)
    for i in range(STATE_SIZE // INT_LANES):
        words = int_load(<const int32_t*>twister.words + i * INT_LANES) & mask
        kept = greater_bits(int_splat(n), words)
        int_store(block + n_drawn, int_pack(words, kept))
        n_drawn += count_bits(kept)
    return n_drawn


cdef Py_ssize_t draw_by_probability(
    Twister* twister, const Draw* draw, int32_t* block
) noexcept nogil:
    """Go on as `cdf.searchsorted(RandomState.random_sample(), "right")`. Return how many came."""
    cdef const double* cdf = draw.cdf
    cdef double fractions[N_FRACTIONS]
    cdef Py_ssize_t i
    cdef int32_t at
    next_words(twister)
    for i in range(N_FRACTIONS):
        fractions[i] = 2.0 ** -53 * (
            (twister.words[2 * i] >> 5) * 2.0 ** 26 + (twister.words[2 * i + 1] >> 6)
        )
        block[i] = draw.guide[<Py_ssize_t>(fractions[i] * draw.guide_size)]
    for i in range(N_FRACTIONS):
        at = block[i]
        at += cdf[at] <= fractions[i]
        while cdf[at] <= fractions[i]:
            at += 1
        block[i] = at
    return N_FRACTIONS


cdef void draw_distinct(Stream* stream, Py_ssize_t n) noexcept nogil:
    """Go on by Floyd's method, which makes every subset as likely as any other.

    No library recomputes these, and small trees grow faster than a Mersenne Twister is seeded.
    """
    cdef uint8_t* taken = stream.taken
    cdef uint64_t drawn, state = stream.state
    cdef uint64_t highest = stream.draw.n_choices - stream.draw.n_draws + stream.n_drawn
    cdef Py_ssize_t i
    for i in range(n):
        drawn = next_random(&state) % (highest + 1)
        drawn += highest - drawn & -<uint64_t>(taken[drawn >> 3] >> (drawn & 7) & 1)
        taken[drawn >> 3] |= 1 << (drawn & 7)
        stream.block[i] = drawn
        highest += 1
    stream.state = state


cdef void start_stream(Stream* stream, const Draw* draw, uint8_t* taken) noexcept nogil:
    """A draw without replacement needs a cleared bit for each choice."""
    stream.draw, stream.n_drawn, stream.state, stream.taken = draw, 0, draw.seed, taken
    if draw.replace and not draw.drawn:
        seed_twister(&stream.twister, draw.seed)


cdef Py_ssize_t next_block(Stream* stream) noexcept nogil:
    """Put the next units into the stream's block, and return their number."""
    cdef const Draw* draw = stream.draw
    cdef Py_ssize_t i, n = draw.n_draws - stream.n_drawn
    if draw.drawn:
        n = min(n, <Py_ssize_t>STATE_SIZE)
        memcpy(stream.block, draw.drawn + stream.n_drawn, n * sizeof(int32_t))
    elif not draw.replace:
        n = min(n, <Py_ssize_t>STATE_SIZE)
        draw_distinct(stream, n)
    elif draw.cdf:
        n = min(n, draw_by_probability(&stream.twister, draw, stream.block))
    else:
        n = min(n, draw_uniformly(&stream.twister, draw.n_choices, stream.block))
    for i in range(n if draw.choices else 0):
        stream.block[i] = draw.choices[stream.block[i]]
    stream.n_drawn += n
    return n


cdef int read_draw(Draw* out, draw) except -1:
    """The caller keeps the draw alive."""
    out.seed, n_draws, out.n_choices, choices, cdf, guide, drawn, out.replace, out.n_growing = draw
    out.n_draws = n_draws or 0
    if not out.replace and out.n_draws > out.n_choices:
        raise ValueError(f"cannot draw {n_draws} of {out.n_choices} without replacement")
    out.choices = <const int32_t*>address(choices)
    out.cdf = <const double*>address(cdf)
    out.guide = <const int32_t*>address(guide)
    out.guide_size = 0 if guide is None else len(guide)
    out.drawn = <const int32_t*>address(drawn)
    return 0


def list_units(draw):
    """Return the units of a `Draw`, in the order in which they are drawn."""
    cdef Draw own
    cdef Stream stream
    cdef Py_ssize_t n
    read_draw(&own, draw)
    result = np.empty(own.n_draws, np.int32)
    cdef int32_t* units = <int32_t*>address(result)
    taken = None if own.replace else np.zeros(own.n_choices // 8 + 1, np.uint8)
    start_stream(&stream, &own, <uint8_t*>address(taken))
    cdef PyThreadState* thread = drop_gil(own.n_draws)
    while stream.n_drawn < own.n_draws:
        n = next_block(&stream)
        memcpy(units + stream.n_drawn - n, stream.block, n * sizeof(int32_t))
    retake_gil(thread)
    return result


def builder_seed(uint32_t seed):
    """Return `RandomState(seed).randint(2**31 - 1)`, so that a lone tree grows as a member does."""
    cdef Stream stream
    seed_twister(&stream.twister, seed)
    draw_uniformly(&stream.twister, INT32_MAX, stream.block)
    return stream.block[0]


cdef void draw_from_half(const Draw* draw, int32_t* counts) noexcept nogil:
    """Pass the units once, and take each with the chance that the places left give it."""
    cdef uint64_t halving = draw.seed // (2 * TREES_PER_HALF) ^ HALVING_STREAM, state = draw.seed
    cdef bint takes_first = draw.seed % 2, is_first, is_own, is_drawn, grows
    cdef Py_ssize_t i, place, n_draws = draw.n_draws, n_growing = draw.n_growing
    cdef Py_ssize_t n_first = draw.n_choices // 2
    cdef Py_ssize_t n_own = n_first if takes_first else draw.n_choices - n_first
    halving, state = next_random(&halving), next_random(&state)
    for i in range(draw.n_choices):
        is_first = random_below(&halving, draw.n_choices - i) < n_first
        is_own, place = is_first == takes_first, random_below(&state, n_own)
        is_drawn, grows = is_own & (place < n_draws), is_own & (place < n_growing)
        counts[draw.choices[i]] = grows + FILLS * (is_drawn - grows)
        n_first -= is_first
        n_own -= is_own
        n_draws -= is_drawn
        n_growing -= grows


cdef void count_units(
    const Draw* draw, int32_t* counts, uint8_t* taken, Py_ssize_t n_units
) noexcept nogil:
    cdef Stream stream
    cdef Py_ssize_t i
    if not draw.n_draws:
        for i in range(n_units):
            counts[i] = 1
        return
    memset(counts, 0, n_units * sizeof(int32_t))
    if is_honest(draw):
        draw_from_half(draw, counts)
        return
    memset(taken, 0, 0 if draw.replace else n_units // 8 + 1)
    start_stream(&stream, draw, taken)
    while stream.n_drawn < draw.n_draws:
        for i in range(next_block(&stream)):
            counts[stream.block[i]] += 1


cdef int read_classes(Classes* out, list memory, const int32_t[:, ::1] labels) except -1:
    out.labels, out.n_rows, out.n_outputs = &labels[0, 0], labels.shape[0], labels.shape[1]
    out.n_classes = labels.base.max() + 1
    out.totals = <double*>scratch(memory, out.n_classes, sizeof(double))
    return 0


cdef void find_balance(Classes classes, const double* weights, double* factors) noexcept nogil:
    """Find the factor per row that gives all classes of each output the same total weight."""
    cdef Py_ssize_t row, output, label, n_present
    cdef double* totals = classes.totals
    cdef const int32_t* labels
    cdef double total
    for row in range(classes.n_rows):
        factors[row] = 1
    for output in range(classes.n_outputs):
        labels, total, n_present = classes.labels + output, 0, 0
        memset(totals, 0, classes.n_classes * sizeof(double))
        for row in range(classes.n_rows):
            totals[labels[row * classes.n_outputs]] += weights[row]
        for label in range(classes.n_classes):
            total += totals[label]
            n_present += totals[label] != 0
        for label in range(classes.n_classes):
            if totals[label] != 0:
                totals[label] = total / n_present / totals[label]
        for row in range(classes.n_rows):
            factors[row] *= totals[labels[row * classes.n_outputs]]


def balancing_weights(labels, weights):
    """Return the factor per row that gives all classes of each output the same total weight."""
    labels = np.ascontiguousarray(labels, np.int32)
    weights = np.ones(len(labels)) if weights is None else np.ascontiguousarray(weights, np.float64)
    factors = np.empty(len(labels))
    cdef list memory = []
    cdef Classes classes
    read_classes(&classes, memory, labels)
    find_balance(classes, <const double*>address(weights), <double*>address(factors))
    return factors


cdef class Weigher:
    """Turns one draw after another into `weights` of the rows, in one thread.

    A row weighs as much as its unit is drawn often, times its factor. Without `units`, each row is
    its own. With `labels`, the draw's classes are balanced before the factors apply.
    """

    def __init__(self, Py_ssize_t n_rows, units=None, factors=None, labels=None):
        self.memory = [units, factors, labels]
        self.n_rows = n_rows
        self.units = <const int32_t*>address(units)
        self.factors = <const double*>address(factors)
        self.counts = <int32_t*>scratch(self.memory, n_rows, sizeof(int32_t))
        self.taken = <uint8_t*>scratch(self.memory, n_rows // 8 + 1, 1)
        self.weights = np.empty(n_rows)
        self.cells = <double*>address(self.weights)
        if labels is not None:
            read_classes(&self.classes, self.memory, labels)
            self.balance = <double*>scratch(self.memory, n_rows, sizeof(double))

    def weigh(self, draw):
        """Return the `weights` of a `Draw`, which the next one overwrites."""
        cdef Draw own
        read_draw(&own, draw)
        cdef PyThreadState* thread = drop_gil(self.n_rows + own.n_draws)
        self.fill_weights(&own)
        retake_gil(thread)
        return self.weights

    cdef const double* fill_weights(self, const Draw* draw) noexcept nogil:
        """Weigh the rows that grow a tree."""
        count_units(draw, self.counts, self.taken, self.n_rows)
        return self.weigh_counts()

    cdef const double* switch_to_filling(self) noexcept nogil:
        """Weigh the rows that the last draw has kept back."""
        cdef int32_t* counts = self.counts
        cdef Py_ssize_t unit
        for unit in range(self.n_rows):
            counts[unit] = counts[unit] == FILLS
        return self.weigh_counts()

    cdef const double* weigh_counts(self) noexcept nogil:
        cdef const int32_t* units = self.units
        cdef const int32_t* counts = self.counts
        cdef double* weights = self.cells
        cdef Py_ssize_t row, n_rows = self.n_rows
        for row in range(n_rows):
            weights[row] = max(counts[units[row] if units else row], 0)
        if self.balance:
            find_balance(self.classes, weights, self.balance)
            multiply(weights, self.balance, n_rows)
        if self.factors:
            multiply(weights, self.factors, n_rows)
        return weights


cdef void multiply(double* weights, const double* factors, Py_ssize_t n_rows) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(n_rows):
        weights[row] *= factors[row]
