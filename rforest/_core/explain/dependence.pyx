"""Average a tree over some rows, for each point of a grid that replaces some of their features.

The rows and the points go down the tree as two lists. A split divides the list that has its
feature, and passes the other to both sides. So no pair of a row and a point is ever formed.
"""
import numpy as np

from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, uint32_t, uint64_t

from ..base.runtime cimport WorkMeter, address, count_work, scratch
from ..predict.totals cimport view_of
from ..tree.nodes cimport word
from .rows cimport KeyColumns, column_start, goes_right, keys_of
from .trees cimport Game, Term, feature_at, game_of, is_leaf, leaf_number, left_child, read_terms

cdef enum:
    ROWS = 0
    POINTS = 1


cdef struct Visit:
    # A node, and the run of each list that reaches it.
    Py_ssize_t node
    double share  # of the rows' weight
    int32_t* items[2]
    Py_ssize_t n_items[2]


cdef Py_ssize_t partition(
    const Game* game, const word* node, const word* keys, int32_t* items, Py_ssize_t n_items
) noexcept nogil:
    """Move the items that go left to the front, and return their number."""
    cdef Py_ssize_t i, n_left = 0
    cdef int32_t item
    for i in range(n_items):
        item = items[i]
        items[i] = items[n_left]
        items[n_left] = item
        n_left += not goes_right(game, node, keys[item])
    return n_left


cdef class GridAverager:
    """Weighted rows and a grid, as aligned arrays of floats. Any number of threads may use it.

    The rows hold the features that the `TreeMean` uses, and the grid holds the `features`.
    """

    cdef list memory
    cdef Game game
    cdef KeyColumns keys[2]
    cdef const double[::1] weights

    def __init__(self, mean, X, weights, grid, features):
        self.memory, self.weights = [mean], weights
        self.game = game_of(mean)
        self.keys[ROWS] = keys_of(X, mean.features, mean.shape, &self.game, self.memory)
        self.keys[POINTS] = keys_of(grid, features, mean.shape, &self.game, self.memory)

    def add_tree(self, tree, node_weights, double[:, ::1] sums, check_interrupt):
        """Add the weighted sum of the rows' terms to `sums`, by point and entry.

        With `node_weights`, a row takes both sides of a split, in the shares of their weights.
        """
        cdef const double* covers = <const double*>address(node_weights)
        cdef Game game = self.game
        cdef WorkMeter meter = WorkMeter(<PyObject*>check_interrupt, 0)
        cdef list memory = []
        cdef int32_t[::1] rows = np.arange(self.keys[ROWS].n_rows, dtype=np.int32)
        cdef int32_t[::1] points = np.arange(self.keys[POINTS].n_rows, dtype=np.int32)
        cdef Term* terms = <Term*>scratch(memory, game.n_values, sizeof(Term))
        cdef Visit* waiting = <Visit*>scratch(memory, tree.n_leaves, sizeof(Visit))
        cdef Visit* last = waiting
        game.tree = view_of(tree)
        last.share = 1
        last.items[ROWS], last.n_items[ROWS] = &rows[0], len(rows)
        last.items[POINTS], last.n_items[POINTS] = &points[0], len(points)
        with nogil:
            while last >= waiting:
                count_work(&meter, last.n_items[ROWS] + last.n_items[POINTS])
                if not (last.n_items[ROWS] and last.n_items[POINTS]):
                    last -= 1
                elif is_leaf(&game, last.node):
                    self.add_leaf(&game, last, terms, &sums[0, 0])
                    last -= 1
                else:
                    if game.is_wide:
                        self.divide(&game, last, <const uint64_t*>game.tree.nodes, covers)
                    else:
                        self.divide(&game, last, <const uint32_t*>game.tree.nodes, covers)
                    last += 1

    cdef void divide(
        self, const Game* game, Visit* visit, const word* nodes, const double* covers
    ) noexcept nogil:
        """Replace a visit to a split with two, to its children."""
        cdef Py_ssize_t node = visit.node
        cdef int which = POINTS if self.keys[POINTS].places[feature_at(game, node)] >= 0 else ROWS
        cdef const KeyColumns* keys = &self.keys[which]
        cdef const word* cells = <const word*>keys.cells + column_start(keys, game, node)
        cdef Py_ssize_t n_left = partition(
            game, nodes + 2 * node, cells, visit.items[which], visit.n_items[which]
        )
        visit.node = left_child(game, node)
        visit[1] = visit[0]
        visit[1].node += 1
        if covers and which == ROWS:
            visit.share *= covers[visit.node] / covers[node]
            visit[1].share *= covers[visit.node + 1] / covers[node]
            return
        visit.n_items[which] = n_left
        visit[1].items[which] += n_left
        visit[1].n_items[which] -= n_left

    cdef void add_leaf(
        self, const Game* game, const Visit* visit, Term* terms, double* sums
    ) noexcept nogil:
        cdef Py_ssize_t i, t
        cdef double weight = 0
        for i in range(visit.n_items[ROWS]):
            weight += visit.share * self.weights[visit.items[ROWS][i]]
        for t in range(read_terms(game, leaf_number(game, visit.node), terms)):
            for i in range(visit.n_items[POINTS]):
                sums[visit.items[POINTS][i] * game.n_values + terms[t].entry] += (
                    weight * terms[t].value
                )
