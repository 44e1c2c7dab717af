"""Each row gets its own target and weight, or the fit says why it cannot tell which that is."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from pairings import APART, FRAME, SHUFFLES, assert_paired, check_apart, check_predictions, parts

import rforest
import rforest.dask

pytestmark = pytest.mark.usefixtures("small_buckets")

SHUFFLED = FRAME.sample(frac=1, random_state=0)
REPEATED = FRAME.set_axis(np.arange(120) // 5)


@pytest.mark.parametrize("way", APART)
@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_targets_taken_apart_are_paired_by_a_lasting_index_or_refused(shuffle, way):
    check_apart(shuffle, way)


@pytest.mark.parametrize("shuffle", ["sort_values", "set_index", "reset_index", "merge"])
def test_a_frame_and_targets_that_were_each_persisted(shuffle):
    reorder, has_key = SHUFFLES[shuffle]
    table = reorder(parts())
    X, y = table[["x"]].persist(), table.y.persist()
    if has_key:
        assert_paired(X, y)
    else:
        with pytest.raises(ValueError, match="rows of y cannot be paired"):
            assert_paired(X, y)


@pytest.mark.parametrize("way", APART)
@pytest.mark.parametrize("shuffle", ["sort_values", "set_index", "merge"])
def test_a_frame_that_was_persisted_whole_has_a_fixed_order(shuffle, way):
    table = SHUFFLES[shuffle][0](parts()).persist()
    assert_paired(table[["x"]], APART[way](table.y))


def test_weights_are_paired_as_targets_are():
    table = parts().sort_values("key")
    model = assert_paired(table[["x"]], table.y, FRAME.x + 1)
    leaves = model.apply(FRAME[["x"]])[:, 0]
    assert_array_equal(model.estimators_[0].tree_.weighted_n_node_samples[leaves], FRAME.x + 1)
    with pytest.raises(ValueError, match="rows of sample_weight cannot be paired"):
        assert_paired(table[["x"]], table.y, FRAME.x.to_numpy())


@pytest.mark.parametrize("way", APART)
@pytest.mark.parametrize("source", ["labels", "repeated labels", "files", "a count"])
def test_rows_in_a_fixed_order_are_paired_by_position(source, way):
    pieces = [FRAME[start : start + 40].reset_index(drop=True) for start in (0, 40, 80)]
    files = dd.from_map(lambda number: pieces[number], range(3))
    table = {"labels": parts(), "repeated labels": parts(REPEATED)}.get(source, files)
    X = table[["x"]]
    if source == "a count":  # the keys are shuffled to count them, and the rows are not
        X = table.assign(x=table.x + 0 * table.key.nunique())[["x"]]
    assert_paired(X, APART[way](table.y))


def test_other_labels_and_no_labels_leave_the_pairing_to_position():
    assert_paired(parts()[["x"]], FRAME.y.set_axis(range(1, 121)))
    assert_paired(parts()[["x"]].persist(), parts().y.persist())
    assert_paired(da.from_array(SHUFFLED[["x"]].to_numpy(), 50), SHUFFLED.y)
    sparse = parts()[["x"]].values.map_blocks(scipy.sparse.csr_matrix)
    assert_paired(sparse, FRAME.y.to_numpy())


@pytest.mark.parametrize("index", [["id"], ["name"], ["key", "id"]], ids=str)
def test_a_split_of_a_pandas_table_is_paired_by_its_labels(index):
    table = FRAME.assign(name=FRAME.id.map("n{}".format)).set_index(index)
    X = dd.from_map(lambda start: table[["x"]][start : start + 60], [0, 60])
    assert_paired(X, table.y.sample(frac=1, random_state=0))


def test_rows_that_from_pandas_has_sorted_need_their_labels():
    table = SHUFFLED.set_axis(SHUFFLED.index * 2)
    assert_paired(parts(table)[["x"]], table.y)
    assert_paired(parts(table, sort=False)[["x"]], table.y.to_numpy())
    assert_paired(parts(table)[["x"]], parts(table).y.values)
    with pytest.raises(ValueError, match="from_pandas has sorted"):
        assert_paired(parts(table)[["x"]], table.y.to_numpy())


def test_labels_that_may_be_row_numbers_are_not_trusted():
    with pytest.raises(ValueError, match="may only count the rows"):
        assert_paired(parts(SHUFFLED.reset_index(drop=True))[["x"]], SHUFFLED.y)
    with pytest.raises(ValueError, match="label different things"):
        assert_paired(parts().set_index("id")[["x"]], FRAME.y)
    with pytest.raises(ValueError, match="repeat labels"):
        assert_paired(parts(REPEATED)[["x"]], REPEATED.y[::-1])


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_predictions_line_up_with_their_frame(shuffle):
    check_predictions(shuffle)


def test_predictions_of_a_frame_are_labelled():
    frame = FRAME.set_index("id")[["x", "key"]].sort_index()
    model = rforest.RandomForestClassifier(4, random_state=0)
    model.fit(frame, np.where(frame.x < 50, "low", "high"))
    X = parts(frame).loc[lambda rows: rows.index >= 40]  # leaves a partition empty
    rows = frame[40:]
    labels, shares = (rforest.dask.predict(model, X, m) for m in ("predict", "predict_proba"))
    assert labels.divisions == shares.divisions == X.divisions
    dd.assert_eq(labels, pd.Series(model.predict(rows), rows.index))
    dd.assert_eq(shares, pd.DataFrame(model.predict_proba(rows), rows.index, ["high", "low"]))


def test_results_of_three_dimensions_need_a_fixed_order():
    model = rforest.RandomForestClassifier(2, random_state=0).fit(FRAME[["x"]], FRAME.key)
    X = parts().shuffle("key")[["x"]]
    with pytest.raises(ValueError, match="Persist the frame"):
        rforest.dask.predict(model, X, "shap_values")
    X = X.persist()
    found = rforest.dask.predict(model, X, "shap_values").compute()
    assert_array_equal(found, rforest.inspection.shap_values(model, X.compute()).values)


@pytest.mark.parametrize("way", ["new index", "array", "later step"])
def test_features_that_were_persisted_alone_after_a_sort_are_refused(way):
    table = parts().sort_values("key", ignore_index=way == "new index")
    X, y = table[["x"]].persist(), table.y.persist()
    if way == "array":
        y = table.y.compute().to_numpy()
    if way == "later step":
        table = parts().set_index("key")
        X, y = table[["x"]].persist().fillna(0), table.y.compute()
    with pytest.raises(ValueError, match="rows of y cannot be paired"):
        assert_paired(X, y)


def test_targets_in_another_order_than_the_persisted_frames_own_are_refused():
    table = parts().set_index("key").persist()
    y = table.y.compute()
    with pytest.raises(ValueError, match="rows of y cannot be paired"):
        assert_paired(table[["x"]], y[::-1].sort_index(kind="stable"))


@pytest.mark.parametrize("table", [parts(REPEATED), parts().reset_index(drop=True)])
def test_what_was_persisted_without_a_shuffle_is_paired(table):
    assert_paired(*dask.persist(table[["x"]], table.y))
    assert_paired(table[["x"]].persist(), table.y.persist())
