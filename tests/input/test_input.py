"""Input as people have it gives the result of clean input, or an error that names the cause."""

import copy

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from samples import ESTIMATORS, EXACT, column, data_for, outputs, small, with_gaps
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import rforest
from rforest._input.containers import as_array


def test_sparse_input_with_64_bit_indices():
    y = np.arange(24) % 3
    X = scipy.sparse.csr_array(np.eye(3, dtype=np.float32)[y])
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    model = rforest.RandomForestClassifier(**EXACT).fit(X, y)
    assert_array_equal(model.predict(X), y)


def test_sparse_rows_with_repeated_unsorted_and_zero_entries():
    """A sparse matrix means what `toarray` shows: repeated entries add up."""
    dense = np.array([[k, 4 * k] for k in range(4)], dtype=np.float32)
    model = rforest.RandomForestRegressor(**EXACT).fit(dense, [0.0, 10, 20, 30])
    data = np.array([8, 2, 2, 8, 1, 4, 0, 0], dtype=np.float32)
    columns = [1, 0, 0, 1, 0, 1, 1, 0]
    query = scipy.sparse.csr_matrix((data, columns, [0, 2, 6, 8]), shape=(3, 2))
    assert query.toarray().tolist() == [[2, 8], [3, 12], [0, 0]]
    predicted = model.predict(query)
    assert np.allclose(predicted, [20, 30, 0]), predicted


def test_memory_layout_is_irrelevant(tmp_path):
    """Read-only, mapped, strided, reversed and byte-swapped arrays hold the same data."""
    X = np.random.default_rng(7).permutation(90).reshape(30, 3).astype(np.float32)
    y = 7.0 * X[:, 0] - X[:, 1]

    def variants(array, name):
        np.save(tmp_path / f"{name}.npy", array)
        return {
            "mapped read-only": np.load(tmp_path / f"{name}.npy", mmap_mode="r"),
            "column-major": np.asfortranarray(array),
            "strided": np.repeat(array, 3, axis=-1)[..., ::3],
            "negative stride": array[::-1].copy()[::-1],
            "byte-swapped": array.astype(array.dtype.newbyteorder()),
        }

    targets, weights = variants(y.astype(float), "y"), variants(np.ones(30), "w")
    for name, features in variants(X, "X").items():
        model = rforest.RandomForestRegressor(**EXACT)
        model.fit(features, targets[name], sample_weight=weights[name])
        assert_allclose(model.predict(features), y, atol=1e-3, err_msg=name)
        assert_allclose(model.predict(X), y, atol=1e-3, err_msg=name)


def test_pandas_nullable_columns_and_labels():
    """`pd.NA` is a missing value, and nullable integers are valid labels."""
    frame = pd.DataFrame(
        {
            "visits": pd.array([0, 5, None, 0] * 6, dtype="Int64"),
            "member": pd.array([True, True, True, False] * 6, dtype="boolean"),
            "balance": pd.array([0.5, 0.5, 0.5, None] * 6, dtype="Float64"),
        }
    )
    labels = [3, 5, 8, 13] * 6
    model = rforest.RandomForestClassifier(**EXACT)
    model.fit(frame, pd.Series(labels, dtype="Int64"))
    assert model.predict(frame).tolist() == labels


def test_polars_frame_with_nulls():
    """A null is a missing value; columns in another order are never read by position."""
    frame = pl.DataFrame({"floor": [0, 2, None] * 8, "lift": [True, False, True] * 8})
    labels = ["shop", "flat", "barge"] * 8
    model = rforest.RandomForestClassifier(**EXACT).fit(frame, pl.Series(labels))
    assert list(model.feature_names_in_) == ["floor", "lift"]
    assert model.predict(frame).tolist() == labels
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame.select("lift", "floor"))


def test_integer_labels_of_any_value_and_order():
    """Columns follow the sorted labels, not their frequency or first appearance."""
    labels = np.array([2**40 + 1, -6, 2**40, 9])
    group = np.repeat([0, 1, 2, 3], [20, 5, 10, 30])
    X = column(group.astype(float))
    model = rforest.RandomForestClassifier(**EXACT).fit(X, labels[group])
    assert model.classes_.tolist() == [-6, 9, 2**40, 2**40 + 1]
    assert model.predict(X).tolist() == labels[group].tolist()
    assert_allclose(model.predict_proba(X), np.eye(4)[[3, 0, 2, 1]][group], atol=1e-9)


def test_fold_with_a_single_class():
    """A fold may lack a class that `class_weight` names."""
    X = np.arange(24.0).reshape(12, 2)
    model = rforest.RandomForestClassifier(
        n_estimators=4, class_weight={"ok": 1, "fault": 20}, random_state=0
    ).fit(X, ["ok"] * 12)
    assert model.predict(X).tolist() == ["ok"] * 12
    assert np.array_equal(model.predict_proba(X), np.ones((12, 1)))


def test_predict_agrees_with_predict_proba():
    """Noisy labels and impure leaves: averaged probabilities decide, not tree votes."""
    rng = np.random.default_rng(3)
    X, y = rng.random((240, 4)), rng.integers(0, 3, 240)
    model = rforest.RandomForestClassifier(n_estimators=6, min_samples_leaf=4, random_state=0).fit(
        X, y
    )
    query = rng.random((2000, 4))
    proba = model.predict_proba(query)
    assert_allclose(proba.sum(axis=1), 1)
    assert_array_equal(model.predict(query), proba.argmax(axis=1))


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "bsr"])
def test_sparse_formats_give_the_dense_model(kind, layout):
    model = small(kind)
    X, y = data_for(model, 200)
    rng = np.random.default_rng(0)
    X = np.c_[X, rng.normal(size=(200, 30)) * (rng.random((200, 30)) < 0.04)]
    sparse = scipy.sparse.coo_array(X).asformat(layout)
    expected = outputs(clone(model).fit(X, y), X)
    assert_array_equal(outputs(model.fit(sparse, y), sparse), expected)


def test_very_sparse_rows_reach_the_leaves_of_dense_ones():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 400)) * (rng.random((600, 400)) < 0.01)
    model = small(rforest.RandomForestRegressor).fit(scipy.sparse.csc_array(X), rng.random(600))
    assert_array_equal(model.apply(scipy.sparse.csr_array(X)), model.apply(X))
    assert_array_equal(model.apply(scipy.sparse.csr_array(X[:5])), model.apply(X[:5]))


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", ">i2", "u8", "f2", "f4", "g", "O", "U8"])
def test_any_type_of_number(dtype):
    X = np.random.default_rng(0).integers(0, 2, (60, 5))
    y = X @ np.arange(5.0)
    model = rforest.RandomForestRegressor(**EXACT).fit(X.astype(dtype), y)
    assert_array_equal(model.predict(X.astype(dtype)), y)
    assert_array_equal(model.predict(X.tolist()), y)


def test_masked_cells_none_and_na_are_missing():
    X, y = data_for(rforest.DecisionTreeRegressor())
    gaps = with_gaps(X)
    expected = small(rforest.RandomForestRegressor).fit(gaps, y).predict(gaps)
    for given in (
        np.ma.masked_array(X, np.isnan(gaps)),
        np.where(np.isnan(gaps), None, X).tolist(),
        pd.DataFrame(np.where(np.isnan(gaps), pd.NA, X)),
        pd.DataFrame(gaps).astype(pd.SparseDtype(float)),
        pd.DataFrame(gaps).convert_dtypes(dtype_backend="pyarrow"),
        pl.DataFrame(gaps).fill_nan(None),
    ):
        assert_array_equal(
            small(rforest.RandomForestRegressor).fit(given, y).predict(given), expected
        )


@pytest.mark.parametrize(
    "labels",
    [
        np.array([True, False]),
        np.array([3, 200], np.uint8),
        np.array([2**63 + 1, 2**63 + 2], np.uint64),
        np.array([1, 2], np.float32),
        np.array(["é", "ab"]),
        np.array([b"x", b"y"]),
        np.array([7, 8], object),
        np.array(["2020-01-01", "2021-01-01"], "M8[ns]"),
        pd.Series([2**60, 2**60 + 1], dtype="Int64"),
        pd.Series([True, False], dtype="boolean"),
        pd.Series(["b", "a"], dtype="category"),
        pl.Series(["b", "a"], dtype=pl.Categorical),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_come_back_as_they_went_in(labels):
    for model in rforest.DecisionTreeClassifier(), rforest.ExtraTreesClassifier(2):
        predicted = model.fit([[0], [1]], labels).predict([[0], [1]])
        assert_array_equal(predicted, np.asarray(labels), strict=True)


def test_outputs_of_different_types_keep_them():
    y = pd.DataFrame({"size": [10, 2], "name": ["short", "a longer one"]})
    model = rforest.RandomForestClassifier(**EXACT).fit([[0], [1]], y)
    assert model.predict([[0], [1]]).tolist() == y.to_numpy().tolist()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_text_column_is_named_with_the_way_out(frame):
    X = frame({"Age": [30, 40, 50], "Smokes": ["0.0", "1.0", "?"]})
    message = r"column 'Smokes' holds text \('\?' in row 2\).*na_values='\?'.*categorical_features"
    with pytest.raises(ValueError, match=message):
        rforest.RandomForestClassifier().fit(X, [0, 1, 0])


GOOD = np.arange(6.0).reshape(3, 2)
BAD_FEATURES = [
    (np.arange(3), "2D array"),
    (np.zeros((3, 2, 2)), "dim 3"),
    (np.zeros((0, 2)), "0 sample"),
    (pd.DataFrame(GOOD)[:0], "0 sample"),
    (np.where(GOOD == 3, -np.inf, GOOD), "infinity.*row 1 of column 1"),
    (GOOD * 1e300, "too large for dtype.'float32'"),
    (scipy.sparse.csr_array(GOOD * 1e300), "too large for dtype.'float32'"),
    (scipy.sparse.csr_array(GOOD * np.nan), "NaN"),
    (scipy.sparse.csr_array(([1.0], [7], [0, 1, 1, 1]), (3, 2)), "ind"),
    (GOOD * 1j, "Complex"),
    (np.broadcast_to(0, (2**30, 2)), "limits"),
    (scipy.sparse.coo_array((3, 2**28 + 1)), "limits"),
]


@pytest.mark.parametrize("kind", [rforest.DecisionTreeClassifier, rforest.RandomForestRegressor])
@pytest.mark.parametrize(("X", "message"), BAD_FEATURES, ids=[m for _, m in BAD_FEATURES])
def test_bad_features_are_refused_by_fit_and_predict(kind, X, message):
    with pytest.raises(ValueError, match=message):
        small(kind).fit(X, [0, 1, 0])
    with pytest.raises(ValueError, match=message):
        small(kind).fit(GOOD, [0, 1, 0]).predict(X)


@pytest.mark.parametrize(
    ("kind", "y", "message"),
    [
        (rforest.RandomForestRegressor, [0, np.nan, 1], "NaN, in row 1"),
        (rforest.RandomForestRegressor, [0, None, 1], "NaN, in row 1"),
        (rforest.RandomForestRegressor, [0, np.inf, 1], "infinity"),
        (rforest.RandomForestRegressor, ["a", "b", "a"], "needs numbers"),
        (rforest.RandomForestRegressor, [-1e308, 0, 1e308], "range of y"),
        (rforest.RandomForestRegressor, [0, 1], "inconsistent numbers"),
        (rforest.RandomForestClassifier, [0, np.nan, 1], "NaN.*row 1"),
        (rforest.RandomForestClassifier, ["a", np.nan, "b"], "NaN.*row 1"),
        (rforest.RandomForestClassifier, ["a", 1, "b"], "mixes int and str"),
        (rforest.RandomForestClassifier, [0.5, 1.5, 2.5], "continuous"),
        (rforest.RandomForestClassifier, np.array([0.5, 1.5, 2.5], object), "continuous"),
        (rforest.RandomForestClassifier, None, "y is None"),
    ],
)
def test_bad_targets_are_refused(kind, y, message):
    with pytest.raises(ValueError, match=message):
        kind().fit(GOOD, y)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_unfitted_use_and_changed_columns_are_refused(kind):
    frame = pd.DataFrame(GOOD, columns=["a", "b"])
    for method in ("predict", "apply", "decision_path"):
        with pytest.raises(NotFittedError):
            getattr(kind(), method)(frame)
    model = small(kind).fit(frame, [0, 1, 0])
    for other in frame[["b", "a"]], frame[["a"]], frame.rename(columns={"b": "c"}):
        with pytest.raises(ValueError, match="feature names"):
            model.predict(other)
    with pytest.raises(ValueError, match="expecting 2 features"):
        small(kind).fit(GOOD, [0, 1, 0]).predict(np.eye(3))


@pytest.mark.parametrize("kind", [rforest.RandomForestClassifier, rforest.DecisionTreeRegressor])
def test_the_callers_arrays_are_never_changed(kind):
    X = scipy.sparse.csr_array(([2.0, 0, 1, 1, 5], [1, 0, 1, 1, 0], [0, 2, 4, 5]), (3, 2))
    arrays = [X.data, X.indices, X.indptr, np.array([0, 1, 0]), np.ones(3), np.array([1, 0], "i1")]
    before = copy.deepcopy(arrays)
    small(kind, monotonic_cst=arrays[5]).fit(X, arrays[3], arrays[4]).predict(X)
    for array, original in zip(arrays, before, strict=True):
        assert_array_equal(array, original)


def test_a_list_becomes_objects_only_to_keep_large_integers():
    for numbers in [2, np.inf], [2, 1e300]:
        assert_array_equal(as_array(numbers), np.array(numbers), strict=True)
    for numbers in [2**60 + 1, 0.5], [2**63 + 1, -1]:
        assert as_array(numbers).tolist() == numbers
