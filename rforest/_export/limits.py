"""What no export can express, and the error that says so."""

from .._model.fitted import FittedForest
from .._model.reducers import Aggregation, Reducer


class ExportError(ValueError, AttributeError):
    """The export would be another model. As with NotFittedError, `hasattr` then says no."""


def require_exportable(
    forest: FittedForest, model: object, reducers: tuple[type[Reducer], ...] = (Aggregation,)
) -> FittedForest:
    """Every export starts here, with the reducers that it can follow. A subclass is another one."""
    if type(forest.reducer) not in reducers:
        raise ExportError(
            f"This {type(model).__name__} cannot be exported in this form, since it predicts by "
            f"the {forest.reducer.description} of its trees. rforest.save takes every model."
        )
    for name in "predict", "predict_proba", "decision_function", "score_samples":
        module = getattr(getattr(model, name, None), "__module__", "rforest")
        if module.partition(".")[0] != "rforest":
            raise ExportError(
                f"{type(model).__name__} has its own {name}, which no export would follow."
            )
    return forest
