"""Sums over rows, as integers packed into 64-bit words.

Any set of a node's rows is described by its weight, a *sum* per output or class, and its number of
rows if leaves have a least size. Each is a *field* of a word, in a fixed-point unit that the node
chooses. A row's *terms* are the words that it adds. Most nodes need one word.

Adding integers is exact. So no gain depends on the order of the rows, the search or the vector
width, and `total - left` never cancels. A word's last field may reach its sign bit, so sums and
differences of words wrap around.
"""
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from ..base.floats cimport bits_double, double_bits, power_of_two
from ..base.lanes cimport (
    LANES, bits_of, from_bits, long_if_greater, long_lane_numbers, long_load, long_splat,
    long_store, long_sum, lvec, n_vectors, specialised, splat, vec, wrapping_add, wrapping_shift,
)


cdef enum:
    WORD_BITS = 64
    FRACTION_BITS = 50  # of a field that holds a share of the node's total
    MAX_COPIED_WORDS = 16
    MIN_ROWS_FOR_COPIES = 32
    N_EMPTY_ROWS = 8  # that follow dense terms, and add nothing


cdef struct Field:
    int32_t word
    int32_t shift
    int64_t mask
    # 1.5 * 2^52 units. The last bit of a double near this is one unit, so adding it converts.
    double bias


cdef struct Layout:
    Field* fields  # the weight, and then the sums
    Py_ssize_t n_sums
    Py_ssize_t n_words
    int used_bits  # of the last word
    bint counts_rows
    Field count


cdef struct Terms:
    # Dense: row i adds `values[i * width + j]` to word j, and `width` is the number of words.
    # With slots, it adds that value to word `slots[i * width + j]`, and none holds the weight.
    int64_t* values
    int32_t* slots
    Py_ssize_t width


cdef struct Cuts:
    # The sums on the left of LANES cuts.
    const int64_t* words
    Py_ssize_t stride  # from one word of a cut to its next


cdef inline Field add_field(Layout* layout, int n_bits, int unit_exponent) noexcept nogil:
    """Take the next free bits. Only a field that fills a word may be negative."""
    cdef bint needs_word = layout.used_bits + n_bits > WORD_BITS
    cdef int shift = 0 if needs_word else layout.used_bits
    layout.n_words += needs_word
    layout.used_bits = shift + n_bits
    return Field(
        layout.n_words - 1, shift, ~0ULL >> (WORD_BITS - n_bits),
        1.5 * power_of_two(52 + unit_exponent),
    )


cdef inline int64_t to_term(const Field* field, double value) noexcept nogil:
    """Round a value to the field's unit, and put it in place."""
    return wrapping_shift(double_bits(value + field.bias) - double_bits(field.bias), field.shift)


cdef inline lvec to_units(Field field, vec values) noexcept nogil:
    """Round likewise, and leave the results in the lowest bits."""
    return bits_of(values + splat(field.bias)) - long_splat(double_bits(field.bias))


cdef inline double value_in(const Field* field, const int64_t* words) noexcept nogil:
    """Read a field from one set's words."""
    return bits_double(
        (words[field.word] >> field.shift & field.mask) + double_bits(field.bias)
    ) - field.bias


cdef inline vec unpack(Field field, lvec words) noexcept nogil:
    return from_bits(
        (words >> field.shift & long_splat(field.mask)) + long_splat(double_bits(field.bias))
    ) - splat(field.bias)


cdef inline vec values_in(
    const Field* field, const int64_t* words, Py_ssize_t stride
) noexcept nogil:
    """Read a field from LANES sets, whose word j starts at `words[j * stride]`."""
    return unpack(field[0], long_load(words + field.word * stride))


cdef inline void end_terms(Terms terms, Py_ssize_t n_rows) noexcept nogil:
    if terms.width == 1:  # a literal size needs no call
        memset(terms.values + n_rows, 0, N_EMPTY_ROWS * sizeof(int64_t))
    else:
        memset(terms.values + n_rows * terms.width, 0, N_EMPTY_ROWS * terms.width * sizeof(int64_t))


cdef inline specialised add_term(int64_t* word, int64_t term) noexcept nogil:
    word[0] = wrapping_add(word[0], term)


cdef inline void add_row(Terms terms, size_t row, int64_t* words) noexcept nogil:
    cdef size_t j, start = row * terms.width
    if terms.slots:
        for j in range(<size_t>terms.width):
            add_term(words + terms.slots[start + j], terms.values[start + j])
    else:
        for j in range(<size_t>terms.width):
            add_term(words + j, terms.values[start + j])


cdef inline void add_up(
    Terms terms, const int32_t* places, Py_ssize_t n_rows, Py_ssize_t n_words, int64_t* words
) noexcept nogil:
    """Write the total of the rows at `places`, or of all if that is NULL, to padded words."""
    cdef Py_ssize_t i, j
    cdef int64_t copies[MAX_COPIED_WORDS][4]
    cdef lvec totals = long_splat(0)
    if n_words <= min(2, LANES) and not (places or terms.slots):
        for i in range(n_vectors(n_rows * n_words)):
            totals = wrapping_add(totals, long_load(terms.values + i * LANES))
        for j in range(n_words):
            words[j] = long_sum(long_if_greater(
                long_lane_numbers() & long_splat(n_words - 1) ^ long_splat(j), long_splat(0),
                long_splat(0), totals,
            ))
    elif n_words <= MAX_COPIED_WORDS and not terms.slots:
        for j in range(n_vectors(n_words)):
            totals = long_splat(0)
            for i in range(n_rows):
                totals = wrapping_add(totals, long_load(
                    terms.values + (places[i] if places else i) * n_words + j * LANES
                ))
            long_store(words + j * LANES, totals)
    elif n_words <= MAX_COPIED_WORDS and terms.width == 1 and n_rows >= MIN_ROWS_FOR_COPIES:
        # In copies, so that neighbouring rows of one slot do not wait for each other.
        memset(copies, 0, sizeof(copies))
        for i in range(n_rows):
            j = places[i] if places else i
            add_term(&copies[terms.slots[j]][i & 3], terms.values[j])
        for j in range(n_words):
            words[j] = wrapping_add(
                wrapping_add(copies[j][0], copies[j][1]), wrapping_add(copies[j][2], copies[j][3])
            )
    else:
        memset(words, 0, n_words * sizeof(int64_t))
        for i in range(n_rows):
            add_row(terms, places[i] if places else i, words)
