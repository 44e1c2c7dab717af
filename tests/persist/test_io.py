import copy
import datetime
import json
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from samples import ESTIMATORS, TREES, data_for, outputs, small
from stored_models import HONEST, MODELS, fitted, predictions, query, query_for, summaries

import rforest

STORED = Path(__file__).parents[1] / "stored"
N_SEEDS = int(os.environ.get("RFOREST_FUZZ", "150"))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.rforest"


def rich_model(kind):
    model = small(kind, categorical_features=["level"], random_state=np.random.RandomState(0))
    X, y = data_for(model, 60)
    X = pd.DataFrame({"x": X[:, 0], "level": [f"l{value}" for value in X[:, 1]]})
    if hasattr(model, "class_weight"):
        y = pd.Series(y).map({0: "no", 1: "yes", 2: "maybe"})
        model.set_params(class_weight={"no": 2.5})
    if kind not in TREES:
        model.set_params(n_estimators=30, bootstrap=True, oob_score=True)
    return model.fit(X, y), X


@pytest.mark.filterwarnings("ignore:Some inputs")
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_file_keeps_everything(kind, path):
    model, X = rich_model(kind)
    rforest.save(model, path)
    loaded = rforest.load(str(path))
    assert type(loaded) is kind
    assert loaded.random_state.rand() == model.random_state.rand()
    for name in vars(model).keys() - {"random_state", "estimators_", "_member_template", "_holder"}:
        assert_equal(getattr(loaded, name), getattr(model, name))
    assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    assert_array_equal(loaded.feature_importances_, model.feature_importances_)
    if kind not in TREES:
        assert_array_equal(loaded.estimators_samples_, model.estimators_samples_)
    with np.load(path, allow_pickle=False) as archive:
        assert all(archive[name].dtype != object for name in archive)


def test_unfitted_models_and_dates_as_categories(path):
    rforest.save(rforest.ExtraTreesRegressor(max_depth=3), path)
    assert repr(rforest.load(path)) == "ExtraTreesRegressor(max_depth=3)"
    days = [[datetime.date(2020, 1, day)] for day in (1, 2)]
    rforest.save(rforest.DecisionTreeRegressor(categorical_features=[0]).fit(days, [5, 6]), path)
    assert rforest.load(path).predict(days).tolist() == [5, 6]


def test_a_failed_save_leaves_the_old_file_whole(path, monkeypatch):
    rforest.save(rforest.DecisionTreeRegressor(), path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match="oob_score holds a callable"):
        rforest.save(rforest.RandomForestRegressor(oob_score=max), path)
    with pytest.raises(TypeError, match="from_sklearn"):
        rforest.save(sklearn.ensemble.RandomForestRegressor(), path)

    def disk_full(file, **arrays):
        file.write(b"half")
        raise OSError("disk full")

    monkeypatch.setattr(np, "savez", disk_full)
    with pytest.raises(OSError, match="disk full"):
        rforest.save(rforest.RandomForestRegressor(), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def rewrite(path, change):
    with np.load(path) as archive:
        arrays = dict(archive)
    change(arrays)
    with path.open("wb") as file:
        np.savez(file, **arrays)


def test_foreign_newer_and_truncated_files_name_the_cause(path):
    def from_the_future(arrays):
        header = json.loads(arrays["rforest"].tobytes()) | {"format_version": 99}
        arrays["rforest"] = np.frombuffer(json.dumps(header).encode(), np.uint8)

    damages = {
        "not an npz archive": lambda: path.write_bytes(pickle.dumps([])),
        "no 'rforest' entry": lambda: rewrite(path, lambda arrays: arrays.pop("rforest")),
        "newer release": lambda: rewrite(path, from_the_future),
        "truncated": lambda: path.write_bytes(path.read_bytes()[:-30]),
        "damaged": lambda: rewrite(path, lambda arrays: arrays.update(x=np.array([print]))),
    }
    for message, damage in damages.items():
        rforest.save(rforest.DecisionTreeRegressor().fit([[0], [1]], [0, 1]), path)
        damage()
        with pytest.raises(ValueError, match=message):
            rforest.load(path)
    assert zipfile.is_zipfile(path)


def test_a_flipped_bit_is_noticed_or_harmless(path):
    original = (STORED / "format-1" / "classifier.rforest").read_bytes()
    expected = outputs(rforest.load(STORED / "format-1" / "classifier.rforest"), query())
    rng = np.random.default_rng(0)
    for _ in range(4 * N_SEEDS):
        damaged = bytearray(original)
        damaged[rng.integers(len(damaged))] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            model = rforest.load(path)
        except ValueError:
            continue
        assert_array_equal(outputs(model, query()), expected)


def test_a_sample_that_would_stall_the_quantile_search_is_refused():
    model = rforest.load(STORED / "format-1" / "quantiles.rforest")
    state = model.__getstate__()
    state["forest"]["trees"]["samples"]["values"]["joined"][3] = np.nan
    with pytest.raises(ValueError, match="sample holds NaN"):
        model.__setstate__(state)


def arrays_in(value):
    if isinstance(value, np.ndarray) and value.dtype.kind in "iuf" and value.size:
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from arrays_in(item)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", MODELS)
def test_no_state_makes_the_walk_leave_its_arrays(name):
    """Checksums cannot stop a crafted file. The sanitizer build checks every read here."""
    model = fitted(name)
    X = query_for(model)
    rng, n_refused = np.random.default_rng(0), 0
    for _ in range(2 * N_SEEDS):
        state = copy.deepcopy(model.__getstate__())
        arrays = list(arrays_in(state["forest"]["trees"]))
        cells = arrays[rng.integers(len(arrays))].reshape(-1).view(np.uint8)
        cells[rng.integers(len(cells))] ^= 1 << rng.integers(8)
        damaged = object.__new__(type(model))
        try:
            damaged.__setstate__(state)
        except ValueError:
            n_refused += 1
            continue
        assert len(predictions(damaged)) == len(X)
        if name not in ("boosted", "causal"):  # which have no methods for single trees
            assert len(damaged.apply(X)) == len(X)
            damaged.decision_path(X)
    assert n_refused


@pytest.mark.parametrize(
    "file", sorted(STORED.glob("*/*.rforest")), ids=lambda file: f"{file.parent.name}-{file.stem}"
)
def test_models_from_every_format_version_still_open(file):
    expected = np.loadtxt(file.with_suffix(".txt"))
    for model in rforest.load(file), pickle.loads(file.with_suffix(".pickle").read_bytes()):
        assert vars(type(model)()).keys() <= vars(model).keys()
        for current in model, pickle.loads(pickle.dumps(model)):
            assert_array_equal(predictions(current), expected)


@pytest.mark.parametrize("name", HONEST)
def test_stored_honest_trees_keep_their_errors_bags_and_averages(name):
    file = STORED / "format-3" / f"{name}.rforest"
    expected = np.loadtxt(file.with_name(f"{name}-summaries.txt"))
    for model in rforest.load(file), pickle.loads(file.with_suffix(".pickle").read_bytes()):
        assert_allclose(summaries(model), expected, rtol=1e-9, atol=1e-12)
