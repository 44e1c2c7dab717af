"""Spend a budget of leaves on the splits that gain most."""
from libc.stdint cimport int32_t

from ..tree.structure cimport Structure, offer, take_best
from .growth cimport Growth, OpenNode, find_split, make_split


cdef inline int consider(
    Growth* growth, Structure* tree, const OpenNode* node, OpenNode* offered
) except -1 nogil:
    """Find a node's split, and offer it if there is one."""
    if find_split(growth, node, growth.splits + growth.next_split):
        offered[growth.next_split] = node[0]
        offer(tree, growth.next_split)
        growth.next_split += 1
    return 0


cdef inline int grow_best_first(
    Growth* growth, Structure* tree, const OpenNode* root, OpenNode* offered
) except -1 nogil:
    """`offered` is room for the node of each split that is found, by the split's number."""
    cdef OpenNode children[2]
    cdef int32_t number
    tree.n_splits = tree.n_waiting = 0
    growth.next_split = 1
    consider(growth, tree, root, offered)
    while tree.n_waiting:
        number = take_best(tree)
        make_split(growth, offered + number, number, children, children + 1)
        if tree.n_splits + 1 == growth.settings.max_leaf_nodes:
            break
        consider(growth, tree, children, offered)
        consider(growth, tree, children + 1, offered)
    return 0
