"""The embedding marks the leaves that `apply` names."""

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from samples import features, with_gaps
from sklearn.preprocessing import OneHotEncoder

import rforest
from rforest import RandomTreesEmbedding

X = with_gaps(features(np.random.default_rng(0), 300))


@pytest.mark.parametrize(
    "parameters", [{}, {"max_leaf_nodes": 9}, {"max_depth": None, "n_jobs": 2}]
)
def test_the_result_is_the_one_hot_code_of_the_leaves(parameters):
    model = RandomTreesEmbedding(7, random_state=0, **parameters)
    marks, leaves = model.fit_transform(X), model.apply(X)
    expected = OneHotEncoder().fit_transform(leaves)
    assert (type(marks), marks.dtype, marks.indices.dtype) == (type(expected), float, np.int32)
    assert_array_equal(marks.toarray(), expected.toarray())
    assert_array_equal(model.one_hot_encoder_.transform(leaves).toarray(), expected.toarray())
    names = [f"randomtreesembedding_{tree}_{leaf}" for tree, leaf in enumerate(leaves[0])]
    assert model.get_feature_names_out()[marks[[0]].indices].tolist() == names


def test_rows_share_leaves_as_often_as_in_scikit_learn():
    shares = []
    for kind in RandomTreesEmbedding, sklearn.ensemble.RandomTreesEmbedding:
        marks = kind(1500, max_depth=3, random_state=0).fit_transform(np.nan_to_num(X[:40]))
        shares.append((marks @ marks.T).toarray() / 1500)
    assert_allclose(*shares, atol=0.13)
    assert abs(np.subtract(*shares).mean()) < 0.02


def test_a_raw_table_goes_in_and_a_frame_comes_out(tmp_path):
    table = pd.DataFrame({"size": X[:, 0], "kind": np.array(list("abc")).repeat(100)})
    table.index += 5
    model = RandomTreesEmbedding(4, sparse_output=False, random_state=0)
    marks = model.set_output(transform="pandas").fit_transform(table)
    assert marks.columns.tolist() == model.get_feature_names_out().tolist()
    assert marks.index.equals(table.index)
    rforest.save(model, tmp_path / "model")
    assert rforest.load(tmp_path / "model").transform(table).equals(marks)


def test_the_columns_follow_the_trees_that_are_kept():
    model = RandomTreesEmbedding(5, random_state=0).fit(X)
    marks = model.transform(X)
    model.estimators_ = model.estimators_[:2]
    n_columns = len(model.get_feature_names_out())
    assert_array_equal(model.transform(X).toarray(), marks[:, :n_columns].toarray())


def test_there_is_no_prediction_to_explain():
    with pytest.raises(TypeError, match="RandomTreesEmbedding"):
        rforest.inspection.shap_values(RandomTreesEmbedding(2).fit(X), X)
