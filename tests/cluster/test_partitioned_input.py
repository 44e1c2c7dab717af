"""A fit on partitions takes and refuses what a local fit does, and evaluates its source once."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import rforest
import rforest.dask
from rforest._cluster.data.rows import Partition
from rforest._cluster.grow.bags import PartitionedBag
from rforest._estimators.access import forest_of
from rforest._forest.sampling import Sampling

pytestmark = pytest.mark.usefixtures("small_buckets")

FRAME = pd.DataFrame({"x": np.arange(120), "key": np.arange(120) % 7, "y": np.arange(120) * 2.0})
X, Y = FRAME[["x"]].to_numpy(), FRAME["y"].to_numpy()
REORDERINGS = {
    "sample": lambda parts: parts.map_partitions(lambda part: part.sample(frac=1)),
    "set_index": lambda parts: parts.set_index("key"),
    "sort_values": lambda parts: parts.sort_values("key"),
    "shuffle": lambda parts: parts.shuffle("key"),
    "merge": lambda parts: parts.merge(parts[["x"]].repartition(npartitions=3), on="x"),
}


def exact(**parameters):
    return rforest.RandomForestRegressor(**{"n_estimators": 1, "bootstrap": False} | parameters)


@pytest.mark.parametrize("reorder", REORDERINGS.values(), ids=REORDERINGS)
def test_rows_keep_their_targets_and_weights_whatever_the_graph(reorder):
    parts = reorder(dd.from_pandas(FRAME, npartitions=4))
    model = rforest.dask.fit(exact(), parts[["x"]], parts.y.repartition(npartitions=3), parts.x + 1)
    assert_array_equal(model.predict(FRAME[["x"]]), Y)
    leaves = model.apply(FRAME[["x"]])[:, 0]
    assert_array_equal(model.estimators_[0].tree_.weighted_n_node_samples[leaves], FRAME.x + 1)


@pytest.mark.parametrize("name", ["sample", "shuffle"])
def test_arrays_made_apart_from_a_frame_without_order_are_refused(name):
    ordered = dd.from_pandas(FRAME, npartitions=4)
    parts = REORDERINGS[name](ordered)
    for X_parts in (parts[["x"]].values, parts[["x"]]):
        with pytest.raises(ValueError, match="no fixed order"):
            rforest.dask.fit(exact(), X_parts, parts.y.values)
    both = parts[["x", "y"]].values
    for inputs in ((both[:, :1], both[:, 1]), (ordered[["x"]].values, ordered.y.values)):
        assert_array_equal(rforest.dask.fit(exact(), *inputs).predict(X), Y)


def test_the_source_is_evaluated_once_and_its_order_changes_nothing():
    calls = []

    def reorder(part):
        calls.append(len(part))
        return part.sample(frac=1)

    ordered = dd.from_pandas(FRAME, npartitions=4)
    models = [
        rforest.dask.fit(exact(n_estimators=4, bootstrap=True, random_state=0), p[["x"]], p.y)
        for p in (ordered, ordered.map_partitions(reorder, meta=FRAME))
    ]
    assert calls == [30] * 4
    assert_array_equal(*(model.predict(FRAME[["x"]]) for model in models))


def test_a_partition_that_comes_back_with_other_rows_is_noticed():
    partition = Partition.of(0, X, Y[:, None], None)
    bag = PartitionedBag(
        seed=0,
        sampling=Sampling(120, None),
        checksums=[partition.checksum],
        class_weights=None,
        total_weight=120,
        largest_weight=1,
        n_weighted=120,
    )
    assert bag.count(Partition.of(0, X[::-1], Y[::-1, None], None)).sum() == 120
    with pytest.raises(RuntimeError, match="gave other rows"):
        bag.count(Partition.of(0, X[::-1], Y[:, None], None))


@pytest.mark.parametrize(
    ("y", "weights", "parameters"),
    [
        (Y.tolist(), 2.5, {}),
        (da.from_array(Y, 50), pd.Series(np.arange(120) >= 60), {}),
        (np.where(Y < 130, 0, Y), None, {"criterion": "poisson"}),
        (dd.from_pandas(FRAME[["y", "x"]], npartitions=7), da.ones(120, chunks=11), {}),
    ],
)
def test_what_a_local_fit_takes(y, weights, parameters):
    model = rforest.dask.fit(exact(**parameters), da.from_array(X, 40), y, weights)
    local = exact(**parameters).fit(X, *(dask.compute(data)[0] for data in (y, weights)))
    assert_allclose(model.predict(X[70:]), local.predict(X[70:]))


def spoilt(values, value):
    return np.where(np.arange(120).reshape(values.shape) == 77, value, values)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": spoilt(X, np.inf)}, "infinity"),
        ({"X": X[:, 0]}, "2D array"),
        ({"y": None}, "requires y"),
        ({"y": Y[1:]}, "inconsistent numbers of samples"),
        ({"y": spoilt(Y, np.nan)}, "NaN"),
        ({"y": np.ma.masked_equal(Y, 8)}, "NaN"),
        ({"y": Y * 0, "criterion": "poisson"}, "not strictly positive"),
        ({"y": spoilt(Y, -1), "criterion": "poisson"}, "negative"),
        ({"sample_weight": Y * 0}, "non-zero"),
        ({"sample_weight": spoilt(Y, np.nan)}, "NaN"),
        ({"sample_weight": spoilt(Y, -1), "bootstrap": True}, "Negative weights"),
        ({"max_samples": 121, "replace": False, "bootstrap": True}, "only 120 rows"),
        ({"monotonic_cst": [1, 0]}, "monotonic_cst"),
    ],
)
def test_what_a_local_fit_refuses_and_the_model_stays_as_it_was(change, message):
    data = {"X": X, "y": Y, "sample_weight": None}
    model = exact().fit(X, -Y).set_params(**{k: v for k, v in change.items() if k not in data})
    data |= {name: change[name] for name in data.keys() & change}
    with pytest.raises(ValueError, match=message):
        clone(model).fit(**data)
    with pytest.raises(ValueError, match=message):
        rforest.dask.fit(model, **data | {"X": da.from_array(data["X"], 40)})
    assert_array_equal(model.predict(X), -Y)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (exact(warm_start=True), "warm_start"),
        (exact(oob_score=True), "bootstrap=True"),
        (exact(max_depth=0), "max_depth"),
        (rforest.RandomForestClassifier(calibration="sigmoid", bootstrap=False), "calibration"),
        (rforest.DecisionTreeRegressor(), "DecisionTreeRegressor"),
    ],
)
def test_parameters_are_refused_before_any_work(model, message):
    never = da.from_delayed(dask.delayed(pytest.fail)("evaluated"), (120, 1), float)
    with pytest.raises((TypeError, ValueError), match=message):
        rforest.dask.fit(model, never, Y)


def test_x_must_be_a_dask_collection_with_rows():
    with pytest.raises(TypeError, match="Dask array"):
        rforest.dask.fit(exact(), X, Y)
    with pytest.raises(ValueError, match="no rows"):
        rforest.dask.fit(exact(), da.from_array(X[:0]), Y[:0])


def test_raw_frames_whose_partitions_lack_levels_and_classes(tmp_path):
    towns = np.repeat([*"dcba"], 50)
    frame = pd.DataFrame(
        {
            "town": towns,
            "note": np.where(np.arange(200) < 150, None, "late"),
            "day": pd.date_range("2024-01-01", periods=200),
            "y": np.char.upper(towns),
        }
    )
    for number in range(5):
        frame[40 * number :][:40].astype({"note": "string"}).to_parquet(tmp_path / f"{number}.pq")
    parts = dd.read_parquet(tmp_path)
    parts, frame = parts[parts.day >= frame.day[40]], frame[40:]  # leaves a partition empty
    X_parts, X_frame = parts.drop(columns="y"), frame.drop(columns="y")
    model = rforest.RandomForestClassifier(4, random_state=0)
    local = clone(model).fit(X_frame, frame.y)

    rforest.save(rforest.dask.fit(model, X_parts, parts.y), tmp_path / "model")
    model = rforest.load(tmp_path / "model")
    assert forest_of(model).schema == forest_of(local).schema
    assert_array_equal(model.feature_names_in_, local.feature_names_in_)
    assert model.classes_.tolist() == [*"ABCD"]
    assert model.score(X_frame, frame.y) > 0.97
    assert_array_equal(rforest.dask.predict(model, X_parts).compute(), model.predict(X_frame))


def test_a_marker_in_one_partition_makes_the_column_ambiguous():
    frame = pd.DataFrame({"size": np.where(np.arange(120) == 77, "?", np.arange(120).astype(str))})
    with pytest.raises(ValueError, match=r"'size' holds text \('\?' in row 77\)"):
        rforest.dask.fit(exact(), dd.from_pandas(frame, npartitions=4), Y)
