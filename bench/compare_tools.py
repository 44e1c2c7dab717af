"""Latency, size and the extra tools, each beside what users have today."""

import pickle
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import sklearn.ensemble
from benchmarks import datasets
from benchmarks.cases import forest_for
from command import make_parser
from sklearn.datasets import load_iris
from sklearn.inspection import permutation_importance
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import GridSearchCV
from timing import best_time, print_header, print_row, timed

import rforest

TASKS = {"classifier": datasets.binary, "regressor": datasets.regression}


def each_row(predict: Callable[..., object], rows: Sequence[object]) -> float:
    """Return microseconds per call, over different rows so that no path stays in cache."""
    return best_time(lambda: [predict(row) for row in rows], 0.5) / len(rows) * 1e6


def latency() -> None:
    import onnxruntime
    import skl2onnx

    print_header("one row, µs", "rforest", "ONNX Runtime", "rforest, frame", "scikit-learn, frame")
    for name, task in TASKS.items():
        data = task(6000)
        ours = forest_for(data).fit(data.X, data.y)
        rows = list(data.X_test[:500, None].astype(np.float32))
        options = None if data.is_regression else {"zipmap": False}
        graph = skl2onnx.to_onnx(ours.to_sklearn(), rows[0], options=options).SerializeToString()
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(graph, settings)
        onnx = each_row(lambda row, session=session: session.run(None, {"X": row}), rows)
        frames = datasets.as_frames(data)
        named = forest_for(data).fit(frames.X, frames.y)
        lines = [frames.X_test[row : row + 1] for row in range(30)]
        by_frame = [each_row(model.predict, lines) for model in (named, named.to_sklearn())]
        print_row(name, each_row(ours.predict, rows), onnx, *by_frame)


def pickles() -> None:
    print_header("pickle", "MB", "dumps, ms", "loads, ms")
    for name, task in TASKS.items():
        data = task(20_000)
        ours = forest_for(data).fit(data.X, data.y)
        for library, model in ("rforest", ours), ("scikit-learn", ours.to_sklearn()):
            content = pickle.dumps(model)
            dumps = best_time(partial(pickle.dumps, model), 0.3)
            loads = best_time(partial(pickle.loads, content), 0.3)
            print_row(f"{name}, {library}", len(content) / 1e6, 1e3 * dumps, 1e3 * loads)


def quantiles() -> None:
    import quantile_forest

    levels = [0.05, 0.5, 0.95]
    data = datasets.regression(6000)
    print_header("quantile forest", "fit + predict, s", "pinball loss")
    for leaf in (1, 5):
        for library, extra in (rforest, {}), (quantile_forest, {"max_samples_leaf": None}):
            model = library.RandomForestQuantileRegressor(
                min_samples_leaf=leaf, random_state=0, **extra
            )
            fit, _ = timed(model.fit, data.X, data.y)
            predict, found = timed(partial(model.predict, quantiles=levels), data.X_test)
            losses = [
                mean_pinball_loss(data.y_test, f, alpha=q)
                for f, q in zip(found.T, levels, strict=True)
            ]
            print_row(
                f"min_samples_leaf={leaf}, {library.__name__}", fit + predict, np.mean(losses)
            )


def importance() -> None:
    print_header("permutation importance, s", "rforest, out of bag", "scikit-learn")
    for name, task in TASKS.items():
        data = task(5000)
        ours = forest_for(data).fit(data.X, data.y)
        runs = [
            (rforest.inspection.oob_permutation_importance, ours),
            (permutation_importance, ours.to_sklearn()),
        ]
        print_row(name, *(best_time(lambda f=f, m=m, d=data: f(m, d.X, d.y)) for f, m in runs))


def grid_search() -> None:
    print_header("grid search on Iris, s", "rforest", "scikit-learn")
    X, y = load_iris(return_X_y=True)
    searches = [
        GridSearchCV(library.RandomForestClassifier(), {"max_depth": [2, 4, None]})
        for library in (rforest, sklearn.ensemble)
    ]
    print_row("3 depths, 5 folds", *(best_time(lambda s=s: s.fit(X, y)) for s in searches))


PARTS = {part.__name__: part for part in (latency, pickles, quantiles, importance, grid_search)}

if __name__ == "__main__":
    for part in make_parser(__doc__, list(PARTS), takes_data=False).parse_args().only:
        PARTS[part]()
