"""scikit-learn's estimator checks on the forests without a target."""

from sklearn.utils.estimator_checks import parametrize_with_checks

from rforest import IsolationForest, RandomTreesEmbedding


def checks_that_scikit_learn_fails(model):
    if not isinstance(model, IsolationForest):
        return {}
    reason = "a draw of weighted rows is not one of repeated rows"
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@parametrize_with_checks(
    [kind(n_estimators=8, random_state=0) for kind in (IsolationForest, RandomTreesEmbedding)],
    expected_failed_checks=checks_that_scikit_learn_fails,
)
def test_estimator_checks(estimator, check):
    check(estimator)
