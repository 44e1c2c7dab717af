"""A tree as Shapley values see it: splits that belong to players, and leaves that hold terms.

A *player* is a column of the user's that some tree uses, with all the features that come from it. A
*term* is what a leaf adds to one entry of the prediction. The first class of an output has no term,
since its share follows from the others'. Of many classes, neither have those that the leaf lacks.
"""
from libc.stdint cimport INT32_MAX, int32_t, uint32_t, uint64_t

from ..base.lanes cimport count_bits
from ..base.runtime cimport address
from ..predict.totals cimport TreeView
from ..tree.nodes cimport feature_bits, feature_of, infinite_key, offset_of


cdef struct Game:
    TreeView tree
    bint is_wide
    int n_feature_bits
    const int32_t* player_of  # per feature
    Py_ssize_t n_players
    Py_ssize_t n_outputs
    Py_ssize_t n_values
    const int32_t* first_classes  # per output; NULL unless the leaves hold classes
    bint has_many_classes  # if not, each leaf has one term per output
    bint vote
    double scale  # of every term


cdef struct Term:
    Py_ssize_t entry
    double value
    double* curve  # for a whole subtree; see path_dependent.pxd


cdef inline Game game_of(mean) except *:
    """Read all but the tree from a `TreeMean`, which must stay alive."""
    cdef Game game
    shape = mean.shape
    game.is_wide = mean.trees[0].is_wide
    game.n_feature_bits = feature_bits(shape.n_features)
    game.player_of = <const int32_t*>address(mean.player_of)
    game.n_players = len(mean.columns)
    game.n_outputs = shape.n_outputs
    game.n_values = shape.n_values
    game.first_classes = <const int32_t*>address(mean.first_classes)
    game.has_many_classes = any([count != 2 for count in shape.n_classes])
    game.vote = mean.vote
    game.scale = mean.scale
    return game


cdef inline uint64_t word_of(const Game* game, Py_ssize_t at) noexcept nogil:
    if game.is_wide:
        return (<const uint64_t*>game.tree.nodes)[at]
    return (<const uint32_t*>game.tree.nodes)[at]


cdef inline uint64_t link_of(const Game* game, Py_ssize_t node) noexcept nogil:
    return word_of(game, 2 * node + 1)


cdef inline bint is_leaf(const Game* game, Py_ssize_t node) noexcept nogil:
    return link_of(game, node) == 0


cdef inline Py_ssize_t left_child(const Game* game, Py_ssize_t node) noexcept nogil:
    """A leaf is its own."""
    return node + offset_of(link_of(game, node), game.n_feature_bits)


cdef inline Py_ssize_t feature_at(const Game* game, Py_ssize_t node) noexcept nogil:
    return feature_of(link_of(game, node), game.n_feature_bits)


cdef inline int32_t player_at(const Game* game, Py_ssize_t node) noexcept nogil:
    return game.player_of[feature_at(game, node)]


cdef inline Py_ssize_t leaf_number(const Game* game, Py_ssize_t node) noexcept nogil:
    if game.is_wide:
        return word_of(game, 2 * node) - infinite_key(<uint64_t*>NULL)
    return word_of(game, 2 * node) - infinite_key(<uint32_t*>NULL)


cdef inline Py_ssize_t read_shares(
    const Game* game, Py_ssize_t output, size_t run, Term* terms
) noexcept nogil:
    """A run's largest share comes first, and it has at least two."""
    cdef const uint32_t* classes = game.tree.run_classes
    cdef const double* shares = game.tree.run_shares
    cdef Py_ssize_t n = 0, first = game.first_classes[output], entry = classes[run] & INT32_MAX
    cdef double share
    if not game.has_many_classes:
        share = entry - first if game.vote else shares[run + 1 - (entry - first)]
        terms[0] = Term(first + 1, share * game.scale, NULL)
        return 1
    while True:
        entry = classes[run] & INT32_MAX
        share = 1 if game.vote else shares[run]
        terms[n] = Term(entry, share * game.scale, NULL)
        n += (share != 0) & (entry != first)
        if game.vote or classes[run] <= INT32_MAX:
            return n
        run += 1


cdef inline Py_ssize_t read_terms(const Game* game, Py_ssize_t leaf, Term* terms) noexcept nogil:
    """Write a leaf's terms, and return their number. `terms` needs room for one more."""
    cdef Py_ssize_t output, n = 0, at = leaf * game.n_outputs
    for output in range(game.n_outputs):
        if game.first_classes:
            n += read_shares(game, output, game.tree.leaf_runs[at + output], terms + n)
        else:
            terms[n] = Term(output, game.tree.leaf_values[at + output] * game.scale, NULL)
            n += 1
    return n


# These passes over all nodes have no branches, since leaves and splits alternate at random.


cdef inline void find_covers(
    const Game* game, const double* weights, double* covers
) noexcept nogil:
    """Add up the leaves' `weights` for every node. `covers` needs room for two more per leaf."""
    cdef Py_ssize_t node, left, ends, n_nodes = game.tree.n_nodes, leaf = n_nodes // 2
    # Past the nodes, each leaf gets two children of its own.
    for node in range(leaf + 1):
        covers[n_nodes + 2 * node] = weights[node]
        covers[n_nodes + 2 * node + 1] = 0
    for node in range(n_nodes - 1, -1, -1):
        left = left_child(game, node)
        ends = left == node
        left += (n_nodes + 2 * leaf - node) & -ends
        covers[node] = covers[left] + covers[left + 1]
        leaf -= ends


cdef inline void find_extent(
    const Game* game, int32_t* depths, uint64_t* players, int32_t* depth, int32_t* most_players
) noexcept nogil:
    """Find the tree's depth, and a bound on the distinct players of a path: exact for up to 64."""
    cdef Py_ssize_t node, left, n_nodes = game.tree.n_nodes
    cdef int32_t deepest = 0, most = 0
    depths[0] = players[0] = 0
    for node in range(n_nodes):
        deepest = max(deepest, depths[node])
        most = max(most, count_bits(players[node]))
        left = left_child(game, node)
        left += (n_nodes - node) * (left == node)  # a leaf writes past the end
        depths[left] = depths[left + 1] = depths[node] + 1
        players[left] = players[left + 1] = players[node] | 1ULL << (player_at(game, node) & 63)
    depth[0] = deepest
    most_players[0] = most if game.n_players <= 64 else min(deepest, game.n_players)


cdef inline void add_mean(
    const Game* game, const double* weights, Term* terms, double* mean
) noexcept nogil:
    cdef Py_ssize_t leaf, i, n_leaves = game.tree.n_nodes // 2 + 1
    cdef double total = 0
    for leaf in range(n_leaves):
        total += weights[leaf]
    for leaf in range(n_leaves):
        for i in range(read_terms(game, leaf, terms)):
            mean[terms[i].entry] += weights[leaf] / total * terms[i].value
