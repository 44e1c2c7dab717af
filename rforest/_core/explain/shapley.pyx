"""Add up the Shapley values of some rows, a tree at a time.

`mean` is a `TreeMean`, and `extent` an `Extent` that covers all its trees (see _forest/explain).
"""
import numpy as np

from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint64_t

from ..base.lanes cimport LANES, n_vectors
from ..base.runtime cimport CACHE_LINE, WorkMeter, address, scratch
from ..predict.totals cimport view_of
from ..tree.nodes cimport feature_bits
from .curves cimport GROUP, Fork, n_groups
from .interventional cimport BLANK, SLOTS_AT_ONCE, Arrivals, PairFrame, PairWalk, explain_pairs
from .path cimport Followers, Path, choose_block, n_blocks, new_followers, new_path
from .path_dependent cimport Frame, Walk, explain_block
from .rows cimport BLOCK, Attributions, KeyColumns, keys_of
from .trees cimport Game, Term, add_mean, feature_at, find_covers, find_extent, game_of

cdef enum:
    # Beyond this many numbers in the curves down a path, a block is only one vector of rows.
    MOST_PATH_CELLS = 1 << 22
    BETA_PADDING = 3  # the lowest power asked for is the blank's, in an interaction

ROW_BITS = np.pad(1 << np.arange(BLOCK, dtype=np.uint64), (0, 1))
HALF_BITS = ROW_BITS[: BLOCK // 2].astype(np.uint32)


def used_features(list trees, Py_ssize_t n_features):
    """Return the features that any split tests, and feature 0."""
    cdef unsigned char[::1] is_used = np.zeros(n_features, np.uint8)
    cdef Game game
    cdef Py_ssize_t node
    game.is_wide, game.n_feature_bits = trees[0].is_wide, feature_bits(n_features)
    for tree in trees:
        game.tree = view_of(tree)
        with nogil:
            for node in range(game.tree.n_nodes):
                is_used[feature_at(&game, node)] = True
    return np.flatnonzero(is_used)


def measure_trees(mean, double[::1] sums):
    """Return each tree's depth and most players on a path. Add its leaves' mean terms to `sums`."""
    cdef Game game = game_of(mean)
    cdef list memory = [], trees = mean.trees
    cdef Py_ssize_t t, most_nodes = max([tree.n_nodes for tree in trees])
    cdef int32_t* depths = <int32_t*>scratch(memory, most_nodes, sizeof(int32_t))
    cdef uint64_t* players = <uint64_t*>scratch(memory, most_nodes, sizeof(uint64_t))
    cdef Term* terms = <Term*>scratch(memory, game.n_values, sizeof(Term))
    cdef const double[::1] weights
    extents = np.empty((len(trees), 2), np.int32)
    cdef int32_t[:, ::1] found = extents
    for t, tree in enumerate(trees):
        game.tree = view_of(tree)
        weights = tree.leaf_weights.astype(np.float64)
        with nogil:
            find_extent(&game, depths, players, &found[t, 0], &found[t, 1])
            add_mean(&game, &weights[0], terms, &sums[0])
    return extents


cdef class Explainer:
    """Some rows of the features that are used, and their totals. It belongs to one thread."""

    cdef list memory
    cdef Game game
    cdef Path path
    cdef Followers rows
    cdef Attributions layout
    cdef WorkMeter meter
    cdef readonly object totals  # by plane, player, entry and row; see rows.pxd

    def __init__(self, X, mean, extent, bint interactions, check_interrupt):
        self.memory = [mean, check_interrupt]
        self.game = game_of(mean)
        self.path = new_path(self.memory, self.game.n_players, extent.n_players)
        self.rows = self.followers(X, mean, extent)
        self.meter = WorkMeter(<PyObject*>check_interrupt, 0)
        # Groups run past the last row. An odd number of vectors keeps players in other cache sets.
        cdef Py_ssize_t width = n_vectors(len(X)), n_players = self.game.n_players
        cdef Py_ssize_t stride = LANES * (1 if width == 1 else n_groups(len(X)) * GROUP | 1)
        cdef Py_ssize_t plane_stride = n_players * self.game.n_values * stride
        shape = (1 + n_players * interactions, n_players, self.game.n_values, stride)
        # The totals outlive this object, so NumPy owns them; they start at a cache line.
        owner = np.zeros(shape[0] * plane_stride + CACHE_LINE)
        offset = -owner.ctypes.data % CACHE_LINE
        self.totals = np.ndarray(shape, np.float64, owner, offset)[..., : len(X)]
        cdef double* cells = <double*>(<char*>address(owner) + <Py_ssize_t>offset)
        self.layout = Attributions(
            cells, stride, plane_stride // n_players, plane_stride * interactions
        )

    cdef Followers followers(self, X, mean, extent) except *:
        cdef KeyColumns keys = keys_of(X, mean.features, mean.shape, &self.game, self.memory)
        return new_followers(self.memory, keys, extent.n_players)

    cdef double* doubles(self, Py_ssize_t n) except NULL:
        return <double*>scratch(self.memory, n, sizeof(double))


cdef class PathDependent(Explainer):
    cdef Walk walk
    cdef double* covers
    cdef Py_ssize_t block_size

    def __init__(self, X, mean, extent, interactions, check_interrupt):
        super().__init__(X, mean, extent, interactions, check_interrupt)
        cdef Walk* walk = &self.walk
        cdef Py_ssize_t depth = extent.depth, n_points = extent.n_points, slot
        cdef bint is_small = len(X) <= LANES or depth * n_points * BLOCK > MOST_PATH_CELLS
        self.block_size = LANES if is_small else BLOCK
        walk.game, walk.path, walk.rows = self.game, self.path, self.rows
        walk.totals, walk.meter, walk.memory = self.layout, self.meter, <PyObject*>self.memory
        walk.covers = self.covers = self.doubles(2 * extent.n_nodes + 1)
        walk.terms = <Term*>scratch(self.memory, (depth + 1) * self.game.n_values, sizeof(Term))
        walk.partners = <Term**>scratch(self.memory, self.game.n_values, sizeof(Term*))
        walk.shares_taken = self.doubles(extent.n_players)
        for slot in range(extent.n_players):
            walk.shares_taken[slot] = 1
        walk.curve_size = n_points * self.block_size
        walk.curves.row_bits = <const uint64_t*>address(ROW_BITS)
        if interactions:
            walk.curves.integrand = self.doubles(walk.curve_size)
            walk.curves.factors = self.doubles(n_points)
            walk.curves.if_strayed = self.doubles(BLOCK)
            walk.curves.if_followed = self.doubles(BLOCK)
        self.allocate_frames(max(depth, 1), n_vectors(n_points) * LANES)

    cdef allocate_frames(self, Py_ssize_t depth, Py_ssize_t per_point):
        cdef Frame* frames = <Frame*>scratch(self.memory, depth, sizeof(Frame))
        cdef Py_ssize_t i, size = 2 * per_point + self.block_size + self.walk.curve_size
        cdef double* cells = self.doubles(depth * size)
        cdef Fork* fork
        for i in range(depth):
            fork = &frames[i].fork
            fork.known = cells + i * size
            fork.slopes = fork.known + per_point
            fork.pulls = fork.slopes + per_point
            fork.probability = fork.pulls + self.block_size
        for i in range(self.walk.curve_size):
            frames.fork.probability[i] = 1
        self.walk.frames = frames

    def add_tree(self, tree, quadrature):
        cdef Walk* walk = &self.walk
        cdef const double[::1] weights = tree.leaf_weights.astype(np.float64)
        cdef Py_ssize_t block
        walk.game.tree = view_of(tree)
        walk.curves.n_points = quadrature.n_points
        walk.curves.points = <const double*>address(quadrature.points)
        walk.curves.weights = <const double*>address(quadrature.weights)
        with nogil:
            find_covers(&walk.game, &weights[0], self.covers)
            for block in range(n_blocks(&walk.rows, self.block_size)):
                choose_block(&walk.rows, block, self.block_size)
                walk.curves.n_groups = n_groups(walk.rows.n_rows) * (walk.rows.n_rows > LANES)
                walk.totals.cells = self.layout.cells + walk.rows.first_row
                explain_block(walk)


cdef class Interventional(Explainer):
    """`betas` must be divided by the rows of the background, for the totals to be means."""

    cdef PairWalk walk

    def __init__(self, X, mean, extent, interactions, check_interrupt, background, betas):
        super().__init__(X, mean, extent, interactions, check_interrupt)
        cdef PairWalk* walk = &self.walk
        cdef Py_ssize_t depth
        betas = np.pad(betas, (BETA_PADDING, 0))
        self.memory.append(betas)
        walk.game, walk.path, walk.rows = self.game, self.path, self.rows
        walk.totals, walk.meter = self.layout, self.meter
        walk.stand_ins = self.followers(background, mean, extent)
        walk.beta_stride = len(betas)
        walk.betas = <const double*>address(betas) + BETA_PADDING * (walk.beta_stride + 1)
        walk.row_bits = <const uint64_t*>address(ROW_BITS)
        walk.half_bits = <const int32_t*>address(HALF_BITS)
        walk.frames = <PairFrame*>scratch(self.memory, extent.depth, sizeof(PairFrame))
        walk.arrivals = <Arrivals*>scratch(self.memory, extent.depth + 1, sizeof(Arrivals))
        walk.terms = <Term*>scratch(self.memory, self.game.n_values, sizeof(Term))
        walk.credit_stride = (extent.n_players + SLOTS_AT_ONCE - 1) // SLOTS_AT_ONCE * SLOTS_AT_ONCE
        walk.credits = self.doubles(self.game.n_values * BLOCK * walk.credit_stride)
        walk.last_leaves = <int64_t*>scratch(self.memory, self.game.n_values, sizeof(int64_t))
        for depth in range(extent.depth + 1):
            walk.arrivals[depth].stand_in_strays[BLANK] = -1

    def add_tree(self, tree):
        cdef PairWalk* walk = &self.walk
        cdef Py_ssize_t i, j
        walk.game.tree = view_of(tree)
        with nogil:
            for i in range(n_blocks(&walk.rows, BLOCK)):
                choose_block(&walk.rows, i, BLOCK)
                walk.totals.cells = self.layout.cells + walk.rows.first_row
                for j in range(n_blocks(&walk.stand_ins, BLOCK)):
                    choose_block(&walk.stand_ins, j, BLOCK)
                    explain_pairs(walk)
