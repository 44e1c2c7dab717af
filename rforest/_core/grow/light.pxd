"""Split light nodes of classes in batches (see search/light.pxd)."""
from ..base.lanes cimport specialised
from ..base.runtime cimport count_work, expect
from ..criterion.describe cimport use_counts
from ..criterion.gains cimport ILLEGAL
from ..data.settings cimport LIGHT
from ..search.light cimport MAX_LIGHT_ROWS, search_light_orders
from ..split.finder cimport Finder, best_of
from ..split.light cimport USUAL_ORDERS, LightBatch, LightNode, add_light_node, split_light_node
from .growth cimport (
    LARGE_QUEUE, NODES_IN_BATCH, Growth, OpenNode, check_rows, count_waiting, keep_split, place_in,
    take_last,
)


cdef inline specialised grow_batch_from(Growth* growth, int queue) noexcept nogil:
    cdef LightBatch* batch = &growth.light
    cdef Finder* finder = &growth.splitter.finder
    cdef OpenNode nodes[NODES_IN_BATCH]
    cdef LightNode added[NODES_IN_BATCH]
    cdef Py_ssize_t i, n = 0, most = min(count_waiting(growth, queue), <Py_ssize_t>NODES_IN_BATCH)
    cdef int height = 1 << queue
    cdef bint is_split
    expect(height <= MAX_LIGHT_ROWS, "a queue's nodes are too large for a batch")
    batch.orders.height, batch.orders.n, batch.orders.n_searched, batch.work = height, 0, 0, 0
    best_of(finder).gain = ILLEGAL  # so that no earlier node's cut ends the draws
    while n < most and batch.orders.n < USUAL_ORDERS:
        nodes[n] = take_last(growth, queue)[0]
        check_rows(growth, nodes[n].span)
        add_light_node(batch, &growth.splitter, nodes[n].span, nodes[n].seed, height, added + n)
        n += 1
    search_light_orders(&batch.orders, finder.counter.counts)
    use_counts(&finder.node, are_pairs=False)
    for i in range(n):
        if not added[i].fits:
            place_in(growth, LARGE_QUEUE)[0] = nodes[i]
            continue
        split_light_node(
            batch, &growth.splitter, nodes[i].span, added + i, height,
            growth.splits + growth.next_split, &is_split,
        )
        finder.n_uses[<int>LIGHT] += 1
        if is_split:
            keep_split(growth, nodes + i, True)


cdef inline int grow_batch(Growth* growth, int queue) except -1 nogil:
    """Split the last few nodes of a queue. Those that are not light join the large ones."""
    if queue == 1:
        grow_batch_from(growth, 1)
    elif queue == 2:
        grow_batch_from(growth, 2)
    elif queue == 3:
        grow_batch_from(growth, 3)
    elif queue == 4:
        grow_batch_from(growth, 4)
    else:
        grow_batch_from(growth, LARGE_QUEUE - 1)
    return count_work(growth.splitter.finder.meter, growth.light.work)
