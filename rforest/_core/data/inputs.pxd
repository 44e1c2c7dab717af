"""Read the Forest layer's records into the builder's structs. The caller keeps them alive."""
from libc.stdint cimport int32_t, int64_t, int8_t, uint8_t
from libc.string cimport memset

from ..base.lanes cimport (
    INT_LANES, count_bits, greater_bits, int_lane_numbers, int_load, int_min, int_pack, int_splat,
    int_store, ivec,
)
from ..base.runtime cimport address, scratch
from .settings cimport (
    COUNT_BITS, MAX_COUNT, Criterion, Settings, Targets, direction_of, rescale_impurity,
)
from .table cimport NO_COARSE_CODES, Coding, Column, Feature, RawCells, Table, coarse_shift_of


cdef inline int read_targets(Targets* out, targets) except -1:
    out.n_outputs = targets.n_outputs
    out.numbers = <const double*>address(targets.numbers)
    out.labels = <const int32_t*>address(targets.labels)
    out.n_classes = sum(targets.n_classes)
    out.scale = targets.scale
    return 0


cdef inline int read_directions(Settings* out, monotonic) except -1:
    out.is_monotonic = monotonic is not None
    out.directions = <const int8_t*>address(monotonic)
    out.n_directions = len(monotonic) if out.is_monotonic else 0
    return 0


cdef inline int read_settings(Settings* out, settings, double scale) except -1:
    criterion = settings.criterion
    out.criterion = Criterion(criterion.terms, criterion.gain, criterion.degree)
    out.searches = settings.searches
    out.most_bins = settings.most_bins
    out.random_thresholds = settings.random_thresholds
    out.absent_levels_are_rare = settings.absent_levels_are_rare
    out.skip_constant_features = (
        settings.skip_constant_features and settings.max_features < settings.features_per_tree
    )
    read_directions(out, settings.monotonic)
    out.features_per_tree = settings.features_per_tree
    out.max_features = min(settings.max_features, settings.features_per_tree)
    out.max_depth = settings.max_depth
    out.max_leaf_nodes = settings.max_leaf_nodes
    out.min_samples_split = max(settings.min_samples_split, 2)
    out.min_samples_leaf = settings.min_samples_leaf
    out.min_weight_fraction_leaf = settings.min_weight_fraction_leaf
    # A gain that meets the least but for rounding is enough.
    out.least_gain = rescale_impurity(settings.min_impurity_decrease, scale, out.criterion)
    out.least_gain *= 1 - 1e-12
    # An alpha from the pruning path must cut its link, whichever way it was rounded.
    out.leaf_price = rescale_impurity(settings.ccp_alpha, scale, out.criterion) * (1 + 1e-9)
    return 0


cdef inline Feature feature_of(
    const void* codes, const void* uniques, Coding coding, int32_t n_categories, int direction,
    bint random_thresholds, Py_ssize_t n_rows,
) noexcept nogil:
    cdef bint is_special = coding.has_missing or coding.is_sparse or (
        n_categories >= 0 and coding.n_uniques > 2  # two categories are in order as they are
    )
    cdef bint is_plain = not (is_special or direction or random_thresholds)
    cdef Feature feature
    feature.codes, feature.uniques, feature.coding = <const uint8_t*>codes, uniques, coding
    feature.n_categories, feature.direction, feature.is_plain = n_categories, direction, is_plain
    feature.coarse_codes = feature.codes + n_rows * coding.code_size * coding.has_coarse_codes
    feature.coarse_shift = coarse_shift_of(coding.n_uniques)
    feature.n_coarse = NO_COARSE_CODES
    if is_plain and (coding.code_size == 1 or coding.has_coarse_codes):
        feature.n_coarse = (coding.n_uniques - 1 >> feature.coarse_shift) + 1
    return feature


cdef inline Feature own_feature(
    const void* codes, uint8_t code_size, const float* uniques, int32_t n_uniques,
    bint random_thresholds,
) noexcept nogil:
    cdef Coding coding
    memset(&coding, 0, sizeof(coding))
    coding.n_uniques, coding.code_size = n_uniques, code_size
    return feature_of(codes, uniques, coding, -1, 0, random_thresholds, 0)


cdef inline int read_raw_cells(RawCells* out, X, row_order) except -1:
    out.cells = <const char*><size_t>X.ctypes.data
    out.is_float32 = X.itemsize == 4
    out.row_stride, out.column_stride = X.strides
    out.row_order = <const int32_t*>address(row_order)
    return 0


cdef inline int read_table(Table* out, list memory, table, const Settings* settings) except -1:
    cdef const int32_t* store_of = <const int32_t*>address(table.store_of)
    cdef const uint8_t* store = NULL
    cdef const Column* columns = <const Column*>address(table.columns)
    cdef const int32_t* n_categories = <const int32_t*>address(table.n_categories)
    cdef Py_ssize_t j
    out.n_rows = table.n_rows
    out.n_features = len(table.columns)
    out.features = <Feature*>scratch(memory, out.n_features, sizeof(Feature))
    for j in range(out.n_features):
        if j == 0 or store_of[j] != store_of[j - 1]:
            store = <const uint8_t*>address(table.stores[store_of[j]])
        out.features[j] = feature_of(
            store + columns[j].codes_at, store + columns[j].uniques_at, columns[j].coding,
            n_categories[j], direction_of(settings, j), settings.random_thresholds, out.n_rows,
        )
    if table.source is not None:
        read_raw_cells(&out.source, table.source, table.row_order)
    out.column_starts = <const int64_t*>address(table.column_starts)
    out.cell_rows = <const int32_t*>address(table.cell_rows)
    out.row_starts = <const int64_t*>address(table.row_starts)
    out.cell_columns = <const int32_t*>address(table.cell_columns)
    return 0


cdef inline void tag_rows(const Targets* targets, Py_ssize_t n_rows, int32_t* tags) noexcept nogil:
    """Unless weights are whole, a tag only tells whether its row has any."""
    cdef const double* weights = targets.weights
    cdef const int32_t* labels = targets.labels
    cdef Py_ssize_t row
    if targets.tags_hold_classes:
        for row in range(n_rows):
            tags[row] = <int32_t>weights[row] | labels[row] << COUNT_BITS
    elif targets.whole_weights:
        for row in range(n_rows):
            tags[row] = <int32_t>weights[row]
    else:
        for row in range(n_rows):
            tags[row] = weights[row] != 0


cdef inline int32_t list_rows(
    const Targets* targets, Py_ssize_t n_rows, int32_t* rows, int32_t* tags
) noexcept nogil:
    """List the rows that have weight, with their tags, and return their number."""
    cdef ivec tagged, ids = int_lane_numbers(), last = int_splat(n_rows - 1)
    cdef Py_ssize_t at = 0, n = 0
    cdef unsigned int have_weight
    tag_rows(targets, n_rows, tags)
    int_store(tags + n_rows, int_splat(0))
    while at < n_rows:
        tagged = int_load(tags + at)
        have_weight = greater_bits(tagged & int_splat(MAX_COUNT), int_splat(0))
        int_store(rows + n, int_pack(int_min(ids, last), have_weight))  # spare lanes hold rows too
        int_store(tags + n, int_pack(tagged, have_weight))
        n += count_bits(have_weight)
        ids += int_splat(INT_LANES)
        at += INT_LANES
    return n
