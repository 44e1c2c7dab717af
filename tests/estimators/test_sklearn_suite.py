"""scikit-learn's estimator checks, and its own tests of trees and forests, on our classes."""

import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import sklearn
from isolation import run
from samples import ESTIMATORS, small
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.fixes import parse_version

SUITES = [
    "sklearn.ensemble.tests.test_forest",
    "sklearn.ensemble.tests.test_iforest",
    "sklearn.tree.tests.test_tree",
    "sklearn.tree.tests.test_monotonic_tree",
    "sklearn.tree.tests.test_split",
]

#: The tests of which some or all cases fail, and why. The differences are in docs/scikit-learn.md.
KNOWN_FAILURES = {
    "test_almost_constant_feature": "difference: no absolute tolerance on features",
    "test_class_weight_errors": "difference: a warm start with other outputs is refused",
    "test_mse_criterion_object_segfault_smoke_test": "difference: Criterion objects are refused",
    "test_huge_allocations": "private internals: expects max_leaf_nodes to be allocated up front",
    "test_oob_not_computed_twice": "private internals: patches _set_oob_score_and_attributes",
    "test_iforest_chunks_works1": "private internals: counts calls of get_chunk_n_rows",
    "test_iforest_chunks_works2": "private internals: likewise",
}
KNOWN_FAILURES_FROM_1_10 = {
    "test_categorical_absolute_error_unsupported": "difference: absolute_error takes categories",
    "test_fit_categorical_with_absolute_error": "difference: likewise",
    "test_decision_tree_best_splitter_rejects_categorical_limits": "difference: no such limits",
    "test_error": "difference: more than 255 categories are allowed",
    "test_extratrees_high_cardinality_categorical": "difference: more than 255 are allowed",
    "test_fit_categorical_missing_and_unknown_values": "difference: absent levels follow gaps",
    "test_predict_sparse_int64_indices_raises": "difference: int64 indices are allowed",
    "test_warm_start_with_categorical_features_raises": "difference: that is allowed",
    "test_random_splitter_categorical": "private internals: expects a hash in the node",
    "test_random_splitter_high_cardinality_categorical": "private internals: likewise",
}
#: These pin one seed's trees, or put a tight bound on a random result, and our draws are our own.
BY_LUCK_OF_THE_SEED = {
    "test_distribution",
    "test_forest_classifier_oob",
    "test_iforest_sparse_input_float_contamination",
    "test_importances_asymptotic",
    "test_random_hasher",
    "test_random_trees_embedding_feature_names_out",
}


def known_failures():
    is_new = parse_version(sklearn.__version__).release >= (1, 10)
    return set(KNOWN_FAILURES) | set(KNOWN_FAILURES_FROM_1_10 if is_new else ())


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
    run([sys.executable, "-c", script, *options, "--pyargs", *SUITES], timeout=900, cwd=tmp_path)
    cases = [
        case for case in ElementTree.parse(report).iter("testcase") if case.find("skipped") is None
    ]
    failed = [
        case.get("name").partition("[")[0]
        for case in cases
        if case.find("failure") is not None or case.find("error") is not None
    ]
    print(f"{len(cases) - len(failed)} of {len(cases)} cases pass on {sklearn.__version__}")
    assert len(cases) > 1000
    assert set(failed) - BY_LUCK_OF_THE_SEED == known_failures()
    # Most of 1.10's failures expect an error at a limit that rforest does not have.
    assert sum(name not in KNOWN_FAILURES_FROM_1_10 for name in failed) <= 0.03 * len(cases)
