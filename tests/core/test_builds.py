"""Every instruction-set build grows and predicts the same bits."""

import sys
from pathlib import Path

import numpy as np
import pytest
from isolation import run, run_isolated

import rforest

pytestmark = pytest.mark.slow


def print_digest(folder):
    import hashlib
    import sys

    import scipy.sparse

    sys.path.insert(0, folder)
    from oracle import CLASSIFIER_CRITERIA, REGRESSOR_CRITERIA
    from samples import FORESTS, data_for, outputs, small, with_gaps

    digest = hashlib.sha256()
    for kind in FORESTS:
        for criterion in CLASSIFIER_CRITERIA if kind in FORESTS[::2] else REGRESSOR_CRITERIA:
            for n_outputs, n_classes in (1, 2), (1, 40), (3, 3):
                model = small(kind, criterion=criterion, n_estimators=2, max_features=0.7)
                X, y = data_for(model, 700, n_outputs, n_classes)
                X = np.c_[X, X[::-1], X**2 * (X > 1.7)]
                for given in X, with_gaps(X), scipy.sparse.csr_array(X):
                    model.fit(given, y, 1 + X[:, 2] if n_classes == 3 else None)
                    digest.update(outputs(model, given).tobytes())
                    digest.update(model.feature_importances_.tobytes())
    print(rforest.BUILD, digest.hexdigest())


def test_all_builds_agree():
    builds, tests = rforest.available_builds(), str(Path(__file__).parents[1])
    printed = [run_isolated(print_digest, tests, RFOREST_BUILD=build).split() for build in builds]
    assert [build for build, _ in printed] == builds
    assert len({digest for _, digest in printed}) == 1


@pytest.mark.parametrize("build", sorted(set(rforest.available_builds()) - {rforest.BUILD}))
def test_the_other_builds_pass_the_oracle(build):
    search = Path(__file__).with_name("test_search.py")
    printed = run([sys.executable, "-P", "-m", "pytest", "-q", search], RFOREST_BUILD=build)
    assert " passed" in printed


def test_an_unknown_build_is_refused():
    with pytest.raises(AssertionError, match="RFOREST_BUILD is 'sse9'"):
        run([sys.executable, "-P", "-c", "import rforest"], RFOREST_BUILD="sse9")
