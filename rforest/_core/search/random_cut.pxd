"""Draw the cuts of extra-trees, with a feature in each lane. Keys are those of float32 values."""
from libc.stdint cimport int32_t, uint64_t

from ..base.floats cimport float_key, float_keys, key_float, keys_floats
from ..base.lanes cimport (
    float_first, float_splat, fvec, int_blend, int_first, int_splat, ivec, minus_one_if_less,
    to_floats, wrapping_add, wrapping_mul,
)
from ..data.table cimport Feature, unique_at


cdef inline ivec mix(ivec bits, int shift, int32_t factor) noexcept nogil:
    return wrapping_mul(bits ^ bits >> shift & int_splat(~0U >> shift), int_splat(factor))


cdef inline ivec random_bits(uint64_t node_seed, ivec features) noexcept nogil:
    """Each feature gets its own, so that skipping one changes no other's.

    The factors are those of Wellons's hash lowbias32.
    """
    cdef ivec bits = mix(wrapping_add(features, int_splat(<int32_t>node_seed)), 16, 0x7FEB352D)
    bits = mix(bits ^ int_splat(<int32_t>(node_seed >> 32)), 15, <int32_t>0x846CA68BU)
    return bits ^ bits >> 16 & int_splat(0xFFFF)


cdef inline fvec fraction_of(ivec bits) noexcept nogil:
    return to_floats(bits >> 8 & int_splat(0xFFFFFF)) * float_splat(2.0 ** -24)


cdef inline ivec minus_one_if_missing_left(ivec low, ivec high, ivec bits) noexcept nogil:
    """Where all other values are equal, the only cut has the missing ones on the right."""
    return -(bits & int_splat(1)) & minus_one_if_less(low, high)


cdef inline ivec key_between(ivec low, ivec high, fvec fraction) noexcept nogil:
    """Return the key of the value at a fraction of the way from `low`'s to below `high`'s."""
    cdef fvec half = float_splat(0.5)  # the whole range might overflow
    cdef fvec lowest = keys_floats(low) * half
    cdef fvec value = lowest + fraction * (keys_floats(high) * half - lowest)
    cdef ivec key = float_keys(value + value)
    return int_blend(minus_one_if_less(low, key) & minus_one_if_less(key, high), key, low)


cdef inline double threshold_between(
    const Feature* feature, int32_t low, int32_t high, fvec fraction
) noexcept nogil:
    """The same for two codes of one feature, as a value. Every lane has the fraction."""
    cdef double lowest = unique_at(feature, low), highest = unique_at(feature, high), value
    if feature.coding.is_precise:
        value = lowest + float_first(fraction) * (highest - lowest)
        return value if value < highest else lowest
    return key_float(int_first(key_between(
        int_splat(float_key(<float>lowest)), int_splat(float_key(<float>highest)), fraction
    )))
