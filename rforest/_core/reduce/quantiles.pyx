"""Quantiles of the training targets that share a row's leaves, and medians as trees are added."""
from cpython.ref cimport PyObject
from libc.math cimport INFINITY, NAN, sqrt
from libc.stdint cimport int32_t, uint32_t
from libc.stdlib cimport free

from ..base.floats cimport double_key, key_double
from ..base.lanes cimport prefetch
from ..base.random cimport random_below
from ..base.runtime cimport Buffer, WorkMeter, count_work, extend, scratch
from .cursors cimport (
    CHECKPOINT_BYTES, Bisection, Cursor, SampleLists, lists_of, narrow, read_item, seek,
    start_search,
)
from .selection cimport Counts, Item, Query, Sides, Workspace, route_queries, select_items

# Spans of up to this many bytes, on average, are cheaper to unpack than to bisect.
cdef Py_ssize_t SHORT_SPAN = 12
cdef double MARGIN = 3  # of a pivot, in standard errors of its span's ranks
# A step that keeps more than this share of the bytes is followed by a pivot in the middle.
cdef double POOR_STEP = 0.75
# Lets shares that meet a quantile exactly reach it.
cdef double SLACK = 1 - 1e-12


cdef struct Slice:
    # A part of one leaf's sample.
    Cursor first
    Cursor end  # its weight is known once `total` is
    double total  # the weight of the whole sample, or 0 until that is known
    int32_t tree


cdef double fraction_for(Query query, const Slice* spans, Py_ssize_t n) noexcept nogil:
    """Return the part of its spans' share that a query wants."""
    cdef double weight, share = 0
    cdef Py_ssize_t i
    for i in range(n):
        if spans[i].tree <= query.last_tree:
            weight = spans[i].end.weight - spans[i].first.weight
            share += weight / spans[i].total if spans[i].total else 1
    return min(query.wanted / share, 1) if query.wanted > 0 and share > 0 else 0


cdef class Selection:
    """One thread's scratch, for the queries of one row and output after another."""

    cdef list memory
    cdef const SampleLists* lists  # per tree
    cdef Buffer spans  # a stack
    cdef Bisection* searches
    cdef Item* items
    cdef Query* queries
    cdef Workspace work
    cdef WorkMeter meter

    def __cinit__(self, Py_ssize_t most_items, Py_ssize_t most_queries, check_interrupt):
        self.memory = [check_interrupt]
        self.searches = <Bisection*>scratch(self.memory, most_items, sizeof(Bisection))
        self.items = <Item*>scratch(self.memory, 2 * most_items, sizeof(Item))
        self.queries = <Query*>scratch(self.memory, 2 * most_queries, sizeof(Query))
        self.work = Workspace(
            self.items + most_items, self.queries + most_queries,
            <Sides*>scratch(self.memory, most_items, sizeof(Sides)), 0,
        )
        self.meter = WorkMeter(<PyObject*>check_interrupt, 0)

    def __dealloc__(self):
        free(self.spans.data)

    cdef int select(
        self, Py_ssize_t n, Query* queries, Py_ssize_t n_queries, double bytes_before
    ) except -1 nogil:
        """Answer the queries from the last `n` spans of the stack, and pop those.

        A pivot is aimed by position, and so can miss time and again where weights are uneven.
        Halving after each poor step keeps the number of steps logarithmic.
        """
        cdef Py_ssize_t i, n_bytes = 0, base = self.spans.size - n
        cdef Slice* spans = <Slice*>self.spans.data + base
        cdef double pivot, fraction = 0.5
        for i in range(n):
            n_bytes += spans[i].end.position - spans[i].first.position
        if n_queries and n_bytes <= SHORT_SPAN * n:
            select_items(self.items, self.unpack(spans, n), queries, n_queries, &self.work)
        elif n_queries:
            if n_bytes <= POOR_STEP * bytes_before:
                fraction = fraction_for(queries[n_queries // 2], spans, n)
            pivot = self.choose_pivot(spans, n_bytes, fraction)
            self.bisect(n, n_bytes, pivot, queries, n_queries)
        self.spans.size = base
        return count_work(&self.meter, min(n_bytes, SHORT_SPAN * n) + n_queries)

    cdef Py_ssize_t unpack(self, const Slice* spans, Py_ssize_t n) noexcept nogil:
        cdef Item* item = self.items
        cdef Item* first
        cdef const SampleLists* lists
        cdef Cursor cursor
        cdef Py_ssize_t i
        for i in range(n):
            lists = self.lists + spans[i].tree
            cursor = spans[i].first
            first = item
            while cursor.position < spans[i].end.position:
                item.share = read_item(lists, &cursor)
                item.value = lists.values[cursor.entry]
                item.tree = spans[i].tree
                item += 1
            while first < item:
                first.share /= spans[i].total or cursor.weight
                first += 1
        return item - self.items

    cdef double choose_pivot(
        self, const Slice* span, Py_ssize_t n_bytes, double fraction
    ) noexcept nogil:
        """Return a target about that far along a span that is drawn by its length."""
        cdef Py_ssize_t drawn = random_below(&self.work.random_state, n_bytes)
        while drawn >= span.end.position - span.first.position:
            drawn -= span.end.position - span.first.position
            span += 1
        cdef const SampleLists* lists = self.lists + span.tree
        cdef size_t length = span.end.position - span.first.position
        # Aiming a little towards the middle leaves the answer in the smaller part.
        fraction += (0.5 - fraction) * min(MARGIN / sqrt(length), 1)
        cdef size_t aim = span.first.position + <size_t>(fraction * length)
        cdef Cursor cursor = span.first
        if aim // CHECKPOINT_BYTES * CHECKPOINT_BYTES >= cursor.position:
            cursor = lists.checkpoints[aim // CHECKPOINT_BYTES]
        while cursor.position <= aim:
            read_item(lists, &cursor)
        return lists.values[cursor.entry]

    cdef int bisect(
        self, Py_ssize_t n, Py_ssize_t n_bytes, double pivot, Query* queries, Py_ssize_t n_queries
    ) except -1 nogil:
        """Replace the last `n` spans by their parts above the pivot, and then those below it."""
        cdef Slice* below = <Slice*>extend(&self.spans, n, sizeof(Slice))
        cdef Slice* spans = below - n
        cdef Counts found = self.partition_spans(spans, n, pivot, below)
        cdef Counts asked = route_queries(queries, n_queries, n, pivot, &self.work)
        cdef Py_ssize_t base = self.spans.size - 2 * n
        self.spans.size = base + n + found.n_below
        self.select(found.n_below, queries, asked.n_below, n_bytes)
        self.spans.size = base + found.n_above
        return self.select(found.n_above, queries + asked.n_below, asked.n_above, n_bytes)

    cdef void narrow_together(self, const Slice* spans, Py_ssize_t n, double limit) noexcept nogil:
        """Bisect all spans' checkpoints in step, so that their cache misses overlap."""
        cdef Bisection* searches = self.searches
        cdef size_t longest = 0
        cdef Py_ssize_t i
        for i in range(n):
            searches[i] = start_search(
                self.lists + spans[i].tree, spans[i].first, spans[i].end.position
            )
            longest = max(longest, searches[i].n)
        while longest > 1:
            for i in range(n):
                narrow(searches + i, limit)
            longest -= longest // 2
        for i in range(n):
            if searches[i].n:
                prefetch(self.lists[spans[i].tree].stream + searches[i].first.position)
                prefetch(searches[i].values + searches[i].first.entry)

    cdef Counts partition_spans(
        self, Slice* spans, Py_ssize_t n, double pivot, Slice* below
    ) noexcept nogil:
        """Keep the parts above the pivot, list those below it, and describe their sides."""
        cdef double just_below = key_double(double_key(pivot) - 1)
        cdef Sides sides = Sides(0, 0, 0, False, False, False)
        cdef Counts counts = Counts(0, 0)
        cdef const SampleLists* lists
        cdef Cursor low, high
        cdef Slice span
        cdef Py_ssize_t i
        self.narrow_together(spans, n, just_below)
        for i in range(n):
            span = spans[i]
            lists = self.lists + span.tree
            if not span.total:
                span.total = span.end.weight = weight_of(lists, span.first, span.end.position)
            low = seek(lists, self.searches[i], span.first, span.end.position, just_below)
            high = seek_nearby(lists, low, span.end.position, pivot)
            below[counts.n_below] = span
            below[counts.n_below].end = low
            spans[counts.n_above] = span
            spans[counts.n_above].first = high
            counts.n_below += span.first.position < low.position
            counts.n_above += high.position < span.end.position
            sides = Sides(
                sides.share_below + (low.weight - span.first.weight) / span.total,
                sides.share_up_to + (high.weight - span.first.weight) / span.total,
                span.tree, counts.n_below > 0, sides.any_at or low.position < high.position,
                counts.n_above > 0,
            )
            self.work.sides[i] = sides
        return counts


cdef inline Cursor seek_nearby(
    const SampleLists* lists, Cursor cursor, uint32_t end, double limit
) noexcept nogil:
    """Do as `seek` does, where the cursor will most likely stay."""
    cdef Cursor further = cursor
    if cursor.position == end:
        return cursor
    read_item(lists, &further)
    if lists.values[further.entry] > limit:
        return cursor
    return seek(lists, start_search(lists, further, end), further, end, limit)


cdef inline double weight_of(const SampleLists* lists, Cursor cursor, uint32_t end) noexcept nogil:
    cdef Bisection search = start_search(lists, cursor, end)
    if search.n:
        cursor = search.first[search.n - 1]
    while cursor.position < end:
        read_item(lists, &cursor)
    return cursor.weight


cdef inline double share_for(double quantile, Py_ssize_t n_trees) noexcept nogil:
    return INFINITY if quantile == 1 else quantile * n_trees * SLACK


cdef class QuantileReader:
    """The samples of a forest's trees, ready for any number of threads.

    Leaves are given as (trees, rows), and a negative one does not count.
    """

    cdef list memory
    cdef SampleLists* lists
    cdef Py_ssize_t* n_leaves

    def __init__(self, list trees):
        self.memory = [trees]
        self.lists = <SampleLists*>scratch(self.memory, len(trees), sizeof(SampleLists))
        self.n_leaves = <Py_ssize_t*>scratch(self.memory, len(trees), sizeof(Py_ssize_t))
        for t, tree in enumerate(trees):
            self.lists[t] = lists_of(tree.samples, tree.samples.checkpoints)
            self.n_leaves[t] = tree.n_leaves

    def read(
        self, const int32_t[:, :] leaves, const double[::1] quantiles, double[:, :, ::1] out,
        check_interrupt,
    ):
        """Fill `out[row, output, quantile]`."""
        cdef Py_ssize_t row, output, q, n, n_queries = quantiles.shape[0]
        cdef Selection selection = self.start(leaves.shape[0], n_queries, check_interrupt)
        with nogil:
            for row in range(leaves.shape[1]):
                for output in range(out.shape[1]):
                    n = self.push_spans(selection, leaves, row, output)
                    for q in range(n_queries):
                        out[row, output, q] = NAN
                        selection.queries[q] = Query(
                            share_for(quantiles[q], n), &out[row, output, q], leaves.shape[0]
                        )
                    selection.select(n, selection.queries, n_queries if n else 0, INFINITY)

    def read_running(
        self, const int32_t[:, :] leaves, double quantile, double[:, :, :] out, check_interrupt
    ):
        """Fill `out[tree, row, output]`, where the leaf counts, from the trees up to that one."""
        cdef Py_ssize_t row, output, i, n, tree
        cdef Selection selection = self.start(leaves.shape[0], leaves.shape[0], check_interrupt)
        with nogil:
            for row in range(leaves.shape[1]):
                for output in range(out.shape[2]):
                    n = self.push_spans(selection, leaves, row, output)
                    for i in range(n):
                        tree = (<Slice*>selection.spans.data)[i].tree
                        selection.queries[n - 1 - i] = Query(
                            share_for(quantile, i + 1), &out[tree, row, output], tree
                        )
                    selection.select(n, selection.queries, n, INFINITY)

    cdef Selection start(self, Py_ssize_t n_trees, Py_ssize_t n_queries, check_interrupt):
        cdef Selection selection = Selection(SHORT_SPAN * n_trees, n_queries, check_interrupt)
        selection.lists = self.lists
        return selection

    cdef Py_ssize_t push_spans(
        self, Selection selection, const int32_t[:, :] leaves, Py_ssize_t row, Py_ssize_t output
    ) except -1 nogil:
        """Start a row's stack with its leaves' samples, and return their number."""
        cdef Slice* spans = <Slice*>extend(&selection.spans, leaves.shape[0], sizeof(Slice))
        cdef const uint32_t* starts
        cdef Py_ssize_t t, n = 0
        for t in range(leaves.shape[0]):
            starts = self.lists[t].starts + output * self.n_leaves[t] + max(leaves[t, row], 0)
            spans[n].first = Cursor(starts[0], 0, 0)
            spans[n].end = Cursor(starts[1], 0, 0)
            spans[n].total, spans[n].tree = 0, t
            n += leaves[t, row] >= 0
        selection.spans.size = n
        selection.work.random_state = 0  # so that a row's rounding does not depend on its chunk
        return n


def running_middles(const double[:, :] values, double[:, :, :] out, check_interrupt):
    """Fill `out[tree, column]` with the two middle values of the column up to that tree.

    NaN does not count, and its place is left as it was.
    """
    cdef Py_ssize_t column, t, i, n, n_trees = values.shape[0]
    cdef Selection selection = Selection(n_trees, 2 * n_trees, check_interrupt)
    cdef Query* query
    with nogil:
        for column in range(values.shape[1]):
            n = 0
            for t in range(n_trees):
                selection.items[n] = Item(values[t, column], 1, t)
                n += values[t, column] == values[t, column]
            for i in range(n):
                t, query = selection.items[i].tree, selection.queries + 2 * (n - 1 - i)
                query[0] = Query(i // 2 + 1, &out[t, column, 0], t)
                query[1] = Query((i + 1) // 2 + 1, &out[t, column, 1], t)
            select_items(selection.items, n, selection.queries, 2 * n, &selection.work)
            count_work(&selection.meter, 8 * n_trees)
