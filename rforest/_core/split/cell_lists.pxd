"""Link a node's stored cells by feature, in one pass over its rows.

Where nodes draw most features, that costs far less than looking for the node's rows in each column.
"""
from libc.stdint cimport INT32_MAX, int32_t, int64_t

from ..base.runtime cimport scratch
from ..data.settings cimport Rows
from ..data.table cimport Table


cdef struct Link:
    int32_t cell  # among its feature's
    int32_t place  # of its row, in the node
    int32_t next  # 0 ends a list


cdef struct CellLists:
    int32_t* cell_in_column  # per cell, by rows; NULL if no lists are made
    int32_t* first  # per feature; all zero between nodes
    Link* links
    bint are_made  # for this node


cdef inline int allocate_cell_lists(CellLists* lists, list memory, const Table* table) except -1:
    cdef int64_t cell, n_cells = table.row_starts[table.n_rows]
    if n_cells >= INT32_MAX:
        return 0
    cdef int32_t* seen = <int32_t*>scratch(memory, table.n_features, sizeof(int32_t))
    lists.cell_in_column = <int32_t*>scratch(memory, n_cells, sizeof(int32_t))
    lists.first = <int32_t*>scratch(memory, table.n_features, sizeof(int32_t))
    lists.links = <Link*>scratch(memory, n_cells + 1, sizeof(Link))
    for cell in range(n_cells):
        lists.cell_in_column[cell] = seen[table.cell_columns[cell]]
        seen[table.cell_columns[cell]] += 1
    return 0


cdef inline void make_lists(CellLists* lists, const Table* table, Rows rows) noexcept nogil:
    cdef const int32_t* columns = table.cell_columns
    cdef const int32_t* cell_in_column = lists.cell_in_column
    cdef int32_t* first = lists.first
    cdef Link* links = lists.links
    cdef int32_t place, n = 0
    cdef int64_t cell
    for place in range(rows.n - 1, -1, -1):
        for cell in range(table.row_starts[rows.ids[place]], table.row_starts[rows.ids[place] + 1]):
            n += 1
            links[n] = Link(cell_in_column[cell], place, first[columns[cell]])
            first[columns[cell]] = n
    lists.are_made = True


cdef inline void clear_lists(CellLists* lists, const Table* table, Rows rows) noexcept nogil:
    cdef Py_ssize_t i
    cdef int64_t cell
    for i in range(rows.n):
        for cell in range(table.row_starts[rows.ids[i]], table.row_starts[rows.ids[i] + 1]):
            lists.first[table.cell_columns[cell]] = 0
    lists.are_made = False


cdef inline Py_ssize_t follow_list(
    const CellLists* lists, Py_ssize_t feature, int32_t* cells, int32_t* places
) noexcept nogil:
    cdef const Link* links = lists.links
    cdef int32_t at = lists.first[feature]
    cdef Py_ssize_t n = 0
    while at:
        cells[n], places[n] = links[at].cell, links[at].place
        at = links[at].next
        n += 1
    return n
