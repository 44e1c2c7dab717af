"""The path from the root during a depth-first walk of a whole tree, and the rows that follow it.

The distinct players on the path have *slots*, in the order in which they first appear. A row
*strays* on a slot once the path takes a side that the row would not, at a split of that player.
"""
from libc.stdint cimport int32_t, uint64_t

from ..base.runtime cimport scratch
from .rows cimport KeyColumns, column_start, rows_going_right
from .trees cimport Game, left_child, player_at


cdef struct Path:
    int32_t n_slots
    int32_t* players  # per slot
    int32_t* slots  # per player; stale for those that are not on the path


cdef struct PathSplit:
    Py_ssize_t left
    int32_t player
    int32_t slot
    int32_t n_slots_above


cdef struct Followers:
    # A block of rows.
    KeyColumns keys
    Py_ssize_t first_row
    Py_ssize_t n_rows
    uint64_t* strays  # per slot, and empty beyond the last


cdef struct SideRows:
    # The rows of a block that take each side of a split, and had not strayed on its slot.
    uint64_t rows[2]


cdef inline Path new_path(list memory, Py_ssize_t n_players, Py_ssize_t n_slots) except *:
    return Path(
        0,
        <int32_t*>scratch(memory, n_slots, sizeof(int32_t)),
        <int32_t*>scratch(memory, n_players, sizeof(int32_t)),
    )


cdef inline Followers new_followers(list memory, KeyColumns keys, Py_ssize_t n_slots) except *:
    return Followers(keys, 0, 0, <uint64_t*>scratch(memory, n_slots, sizeof(uint64_t)))


cdef inline Py_ssize_t n_blocks(const Followers* rows, Py_ssize_t size) noexcept nogil:
    return (rows.keys.n_rows + size - 1) // size


cdef inline void choose_block(Followers* rows, Py_ssize_t block, Py_ssize_t size) noexcept nogil:
    rows.first_row = block * size
    rows.n_rows = min(rows.keys.n_rows - rows.first_row, size)


cdef inline PathSplit extend_path(Path* path, const Game* game, Py_ssize_t node) noexcept nogil:
    cdef int32_t player = player_at(game, node), n_slots = path.n_slots
    cdef int32_t slot = path.slots[player]
    cdef bint is_new = (slot >= n_slots) | (path.players[slot] != player)
    slot += (n_slots - slot) & -is_new
    path.slots[player] = slot
    path.players[slot] = player
    path.n_slots = n_slots + is_new
    return PathSplit(left_child(game, node), player, slot, n_slots)


cdef inline void divide_rows(
    const Followers* rows, const Game* game, Py_ssize_t node, int32_t slot, SideRows* sides
) noexcept nogil:
    cdef Py_ssize_t at = column_start(&rows.keys, game, node)
    cdef uint64_t right = rows_going_right(game, node, &rows.keys, at + rows.first_row, rows.n_rows)
    cdef uint64_t following = ~rows.strays[slot]
    sides.rows[0] = following & ~right
    sides.rows[1] = following & right


cdef inline void follow_side(
    Followers* rows, int32_t slot, const SideRows* sides, int side
) noexcept nogil:
    rows.strays[slot] = ~sides.rows[side]


cdef inline void rejoin_sides(Followers* rows, int32_t slot, const SideRows* sides) noexcept nogil:
    rows.strays[slot] = ~(sides.rows[0] | sides.rows[1])
