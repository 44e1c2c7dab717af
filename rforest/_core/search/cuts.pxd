"""Orders of a node's rows, and the best cut found in any of them."""
from libc.stdint cimport int32_t, uint8_t

from .histogram cimport Rows


cdef struct Proposal:
    # Where an order came from: enough to make it again.
    int32_t feature
    int32_t priority  # the lower wins a tie
    uint8_t has_missing  # in this node
    uint8_t missing_right


cdef struct RandomCut:
    double threshold
    int32_t code  # the last up to the threshold


cdef struct Order:
    # Rows in the order of their keys. Rows that it leaves out lie beyond its highest key.
    Rows rows
    int32_t low
    int32_t high
    bint mirrored  # keys are negated codes, so the sides are swapped
    int direction  # the monotonic constraint along the keys
    Proposal proposal
    RandomCut random_cut


cdef struct Best:
    double gain
    int32_t cut  # keys up to this one go left
    Proposal proposal
    RandomCut random_cut


cdef inline Proposal proposal_of(int32_t feature, Py_ssize_t draw) noexcept nogil:
    return Proposal(feature, 2 * draw, False, False)


cdef inline bint could_win(const Best* best, int32_t priority, double gain) noexcept nogil:
    return (gain > best.gain) | ((gain == best.gain) & (priority <= best.proposal.priority))


cdef inline void offer(Best* best, const Order* order, double gain, int32_t key) noexcept nogil:
    """Keep the cut after `key` if it is better. Ties go to the first order and the lowest cut."""
    cdef int32_t cut = -key - 1 if order.mirrored else key
    if could_win(best, order.proposal.priority, gain) and (
        gain > best.gain or order.proposal.priority < best.proposal.priority or cut < best.cut
    ):
        best.gain = gain
        best.cut = cut
        best.proposal = order.proposal
        best.random_cut = order.random_cut
