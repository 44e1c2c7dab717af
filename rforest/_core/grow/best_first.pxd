"""Spend a budget of leaves on the splits that gain most."""
from libc.stdint cimport int32_t

from ..base.runtime cimport Buffer, extend
from .growth cimport Growth, OpenNode, find_split, make_split


cdef struct Offer:
    double gain
    int32_t split
    OpenNode node


cdef inline bint goes_first(const Offer* offer, const Offer* other) noexcept nogil:
    return offer.gain > other.gain or (offer.gain == other.gain and offer.split < other.split)


cdef inline int consider(Growth* growth, Buffer* heap, const OpenNode* node) except -1 nogil:
    """Find a node's split, if it has one, and put it on the heap."""
    cdef int32_t number = growth.next_split
    if not find_split(growth, node, growth.splits + number):
        return 0
    growth.next_split += 1
    cdef Offer offer = Offer(growth.splits[number].gain, number, node[0])
    cdef Py_ssize_t at = heap.size
    extend(heap, 1, sizeof(Offer))
    cdef Offer* offers = <Offer*>heap.data
    while at and goes_first(&offer, offers + (at - 1) // 2):
        offers[at] = offers[(at - 1) // 2]
        at = (at - 1) // 2
    offers[at] = offer
    return 0


cdef inline Offer take_best(Buffer* heap) noexcept nogil:
    cdef Offer* offers = <Offer*>heap.data
    heap.size -= 1
    cdef Py_ssize_t at = 0, child = 1
    cdef Offer first = offers[0], last = offers[heap.size]
    while child < heap.size:
        child += child + 1 < heap.size and goes_first(offers + child + 1, offers + child)
        if goes_first(&last, offers + child):
            break
        offers[at] = offers[child]
        at = child
        child = 2 * at + 1
    offers[at] = last
    return first


cdef inline Py_ssize_t grow_best_first(
    Growth* growth, OpenNode root, Buffer* heap, int32_t* made
) except -1 nogil:
    """List the splits in the order in which they are made, and return their number."""
    cdef OpenNode children[2]
    cdef Offer offer
    cdef Py_ssize_t n_made = 0
    heap.size = 0
    growth.next_split = 1
    consider(growth, heap, &root)
    while heap.size:
        offer = take_best(heap)
        make_split(growth, &offer.node, offer.split, children, children + 1)
        made[n_made] = offer.split
        n_made += 1
        if n_made + 1 == growth.settings.max_leaf_nodes:
            break
        consider(growth, heap, children)
        consider(growth, heap, children + 1)
    return n_made
