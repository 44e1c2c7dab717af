"""scikit-learn's estimator checks, and its own tests of trees and forests, on our classes."""

import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import sklearn
from isolation import run
from samples import ESTIMATORS, TREES, small
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.fixes import parse_version

SUITES = [
    "sklearn.ensemble.tests.test_forest",
    "sklearn.ensemble.tests.test_iforest",
    "sklearn.tree.tests.test_tree",
    "sklearn.tree.tests.test_monotonic_tree",
    "sklearn.tree.tests.test_split",
]

TREE_NAMES = [kind.__name__ for kind in TREES]
CLASSIFIERS = ["ExtraTreesClassifier", "RandomForestClassifier"]
REGRESSORS = ["ExtraTreesRegressor", "RandomForestRegressor"]
EXTRA_TREES = ["ExtraTreesClassifier", "ExtraTreesRegressor"]
CHUNKS = ["42-0.25-3", "42-auto-2"]

#: Exactly these cases fail. docs/scikit-learn.md lists the differences.
KNOWN_FAILURES = {
    # Differences: there is no absolute tolerance on features; a warm start with other outputs is
    # refused; and so are Criterion objects.
    "test_almost_constant_feature": TREE_NAMES,
    "test_class_weight_errors": CLASSIFIERS,
    "test_mse_criterion_object_segfault_smoke_test": REGRESSORS,
    # These patch private functions, or expect max_leaf_nodes to be allocated up front.
    "test_oob_not_computed_twice": CLASSIFIERS + REGRESSORS,
    "test_iforest_chunks_works1": CHUNKS,
    "test_iforest_chunks_works2": CHUNKS,
    "test_huge_allocations": [],
}
#: These pin the trees of one seed. Our random thresholds are other ones, so chance decides.
BY_CHANCE = {"test_random_hasher", "test_random_trees_embedding_feature_names_out"}
KNOWN_FAILURES_FROM_1_10 = {
    # These expect an error at a limit that rforest does not have.
    "test_categorical_absolute_error_unsupported": REGRESSORS,
    "test_fit_categorical_with_absolute_error": [],
    "test_decision_tree_best_splitter_rejects_categorical_limits": [
        "multiclass-classification",
        "multioutput-regression",
    ],
    "test_error": [],
    "test_extratrees_high_cardinality_categorical": EXTRA_TREES,
    "test_predict_sparse_int64_indices_raises": [],
    "test_warm_start_with_categorical_features_raises": CLASSIFIERS + REGRESSORS,
    # A difference: a new level is not treated as a missing value.
    "test_fit_categorical_missing_and_unknown_values": [
        "ExtraTreesRegressor",
        "RandomForestRegressor",
    ],
    "test_fit_categorical_missing_values": [
        f"X{case}-X_missing{case}-X_unknown{case}-DecisionTree{task}"
        for case in (0, 1)
        for task in ("Classifier", "Regressor")
    ],
    # These expect a hash in the node.
    "test_random_splitter_categorical": [
        "clf-binary",
        "reg-binary",
        "clf-multiclass",
        "reg-multioutput",
    ],
    "test_random_splitter_high_cardinality_categorical": [
        "ExtraTreeClassifier",
        "ExtraTreeRegressor",
        "DecisionTree-random",
    ],
}


def known_failures():
    is_new = parse_version(sklearn.__version__).release >= (1, 10)
    tests = KNOWN_FAILURES | (KNOWN_FAILURES_FROM_1_10 if is_new else {})
    return {
        name
        for test, cases in tests.items()
        for name in [f"{test}[{case}]" for case in cases] or [test]
    }


def checks_that_scikit_learn_fails(model):
    if not getattr(model, "bootstrap", False):
        return {}
    reason = "a bootstrap of weighted rows is not one of repeated rows"
    return {
        "check_sample_weight_equivalence_on_dense_data": reason,
        "check_sample_weight_equivalence_on_sparse_data": reason,
    }


@parametrize_with_checks(
    [small(kind) for kind in ESTIMATORS], expected_failed_checks=checks_that_scikit_learn_fails
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.skipif(
    parse_version(sklearn.__version__) < parse_version("1.9"), reason="rforest follows version 1.9"
)
def test_scikit_learns_own_tests(tmp_path):
    report = tmp_path / "report.xml"
    options = ["-p", "sklearn_plugin", "-p", "no:cacheprovider", f"--junit-xml={report}"]
    tests = str(Path(__file__).parents[1])
    script = f"import sys, pytest; sys.path.append({tests!r}); pytest.main(sys.argv[1:])"
    command = [sys.executable, "-c", script, *options, "--pyargs", *SUITES]
    run(command, timeout=900, cwd=tmp_path, SKLEARN_SEED="0")
    cases = [
        case for case in ElementTree.parse(report).iter("testcase") if case.find("skipped") is None
    ]
    failed = [
        case.get("name")
        for case in cases
        if case.find("failure") is not None or case.find("error") is not None
    ]
    print(f"{len(cases) - len(failed)} of {len(cases)} cases pass on {sklearn.__version__}")
    assert len(cases) > 1000
    assert set(failed) - BY_CHANCE == known_failures()
