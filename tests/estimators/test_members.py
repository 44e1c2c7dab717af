"""`estimators_` is made when it is first read, and nothing shows when that was."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError

from rforest import RandomForestClassifier

X, y = load_iris(return_X_y=True)


def fitted(**parameters):
    return RandomForestClassifier(8, random_state=0, **parameters).fit(X, y)


def test_members_have_the_parameters_of_the_fit():
    model = fitted(max_depth=2).set_params(max_depth=5)
    for each in model, pickle.loads(pickle.dumps(model)):
        assert [tree.max_depth for tree in each.estimators_] == [2] * 8


def test_a_new_fit_replaces_the_members():
    model = fitted(max_depth=1)
    assert model.estimators_[0].get_depth() == 1
    assert model.set_params(max_depth=2).fit(X, y).estimators_[0].get_depth() == 2


def test_members_can_be_replaced_before_they_are_read():
    model, other = fitted(), fitted(max_depth=1)
    model.estimators_ = other.estimators_
    assert_array_equal(model.predict_proba(X), other.predict_proba(X))


def test_threads_get_one_list():
    model = fitted()
    with ThreadPoolExecutor(8) as pool:
        lists = list(pool.map(lambda _: model.estimators_, range(8)))
    assert all(found is model.estimators_ for found in lists)


def test_an_unfitted_forest_has_no_members():
    assert not hasattr(RandomForestClassifier(), "estimators_")
    with pytest.raises(NotFittedError):
        RandomForestClassifier().estimators_  # noqa: B018
