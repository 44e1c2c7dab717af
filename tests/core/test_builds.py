"""Every instruction-set build grows and predicts the same bits."""

import platform
import sys
from pathlib import Path

import numpy as np
import pytest
from isolation import run, run_isolated

import rforest

pytestmark = pytest.mark.slow


def print_digests(folder):
    import hashlib
    import sys

    import scipy.sparse

    from rforest.inspection import proximity, shap_values

    sys.path.insert(0, folder)
    from oracle import CLASSIFIER_CRITERIA, REGRESSOR_CRITERIA
    from samples import FORESTS, data_for, outputs, small, with_gaps

    def criteria():
        for kind in FORESTS:
            for criterion in CLASSIFIER_CRITERIA if kind in FORESTS[::2] else REGRESSOR_CRITERIA:
                for n_outputs, n_classes in (1, 2), (1, 40), (3, 3), (25, 2):
                    model = small(kind, criterion=criterion, n_estimators=2, max_features=0.7)
                    X, y = data_for(model, 700, n_outputs, n_classes)
                    X = np.c_[X, X[::-1], X**2 * (X > 1.7)]
                    for given in X, with_gaps(X), scipy.sparse.csr_array(X):
                        model.fit(given, y, 1 + X[:, 2] if n_classes == 3 else None)
                        yield from (outputs(model, given), model.feature_importances_)

    def limits_and_equal_rows():
        for kind in FORESTS:
            for least, replace in (1, True), (3, True), (3, False):
                model = small(kind, bootstrap=True, replace=replace, min_samples_leaf=least)
                X, y = data_for(model, 4000)
                X = np.tile(X.round(), 4)
                yield outputs(model.fit(X, y), X)

    def models_of_large_tables():
        for kind in FORESTS:
            for categories, max_depth in (None, None), (None, 5), ([1, 4], None):
                model = small(kind, categorical_features=categories, max_depth=max_depth)
                X, y = data_for(model, 6000)
                X[:, 1] += 3
                X = with_gaps(np.c_[X, X[:, 0].argsort().argsort() // 20], 0.05)
                yield model.fit(X, y), X

    def batches():
        for model, X in models:
            for rows in X[:1], X[:37], X, np.tile(X, (5, 1)).astype(np.float32):
                yield from (outputs(model, rows), model.apply(rows))
            yield proximity(model, X[:100]).toarray()

    def explanations():
        for model, X in models:
            for options in {}, {"background": X[-20:]}, {"interactions": True}:
                yield shap_values(model, X[:19], **options)["values"]

    def other_forests():
        X, y = data_for(rforest.RandomForestRegressor(), 1500)
        yield small(rforest.IsolationForest).fit(X).score_samples(X)
        yield small(rforest.RandomForestQuantileRegressor).fit(X, y).predict(X)
        yield from small(FORESTS[1], n_estimators=64, honest=True).fit(X, y).predict(X, True)
        causal = small(rforest.CausalForest, n_estimators=64)
        yield causal.fit(with_gaps(X), y, treatment=X[::-1, 3]).predict_interval(X)
        times = np.rec.fromarrays([X[::-1, 3] == 0, abs(y).round(1)], names="event,time")
        yield small(rforest.RandomSurvivalForest).fit(X, times).predict(X)
        yield small(rforest.BoostedForestRegressor).fit(X, y).predict(X)
        yield small(rforest.BoostedForestClassifier).fit(X, y.round().clip(-2, 2)).predict_proba(X)

    models = list(models_of_large_tables())
    print(rforest.BUILD)
    for results in criteria, limits_and_equal_rows, batches, explanations, other_forests:
        digest = hashlib.sha256(b"".join(array.tobytes() for array in results()))
        print(results.__name__, digest.hexdigest())


@pytest.mark.skipif(len(rforest.available_builds()) < 2, reason="only one build runs here")
def test_all_builds_agree():
    builds, tests = rforest.available_builds(), str(Path(__file__).parents[1])
    printed = [run_isolated(print_digests, tests, RFOREST_BUILD=name).split() for name in builds]
    assert [words[0] for words in printed] == builds
    for words in printed[1:]:
        assert words[1:] == printed[0][1:]


@pytest.mark.parametrize("build", sorted(set(rforest.available_builds()) - {rforest.BUILD}))
def test_the_other_builds_pass_the_oracle(build):
    search = Path(__file__).with_name("test_search.py")
    printed = run([sys.executable, "-P", "-m", "pytest", "-q", search], RFOREST_BUILD=build)
    assert " passed" in printed


@pytest.mark.skipif("avx512" not in rforest.available_builds(), reason="needs AVX-512")
@pytest.mark.parametrize(
    ("system", "release", "is_safe"),
    [
        ("darwin", "19.6.0", False),
        ("darwin", "21.2.0", False),
        ("darwin", "21.3.0", True),
        ("darwin", "22.1.0", True),
        ("linux", "6.1.0-18-amd64", True),
    ],
)
def test_old_macos_gets_no_avx512(monkeypatch, system, release, is_safe):
    builds = rforest.available_builds()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", system)
        patch.setattr(platform, "release", lambda: release)
        found = rforest.available_builds()
    assert found == (builds if is_safe else builds[:-1])


def test_an_unknown_build_is_refused():
    with pytest.raises(AssertionError, match="RFOREST_BUILD is 'sse9'"):
        run([sys.executable, "-P", "-c", "import rforest"], RFOREST_BUILD="sse9")
