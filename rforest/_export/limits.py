"""What no export can express, and the error that says so."""

from .._model.fitted import FittedForest
from .._model.reducers import Aggregation


class ExportError(ValueError, AttributeError):
    """The export would be another model. As with NotFittedError, `hasattr` then says no."""


def require_exportable(forest: FittedForest, model: object) -> FittedForest:
    """Every export starts here, so a forest that predicts in another way is refused here."""
    if type(forest.reducer) is not Aggregation:
        raise ExportError(
            f"This {type(model).__name__} cannot be exported, since it predicts by the "
            f"{forest.reducer.description} of its trees. To deploy it, use rforest.save or pickle."
        )
    if forest.reducer.threshold is not None:
        raise ExportError("This export would ignore decision_threshold. Set that to None first.")
    for name in "predict", "predict_proba":
        module = getattr(getattr(model, name, None), "__module__", "rforest")
        if module.partition(".")[0] != "rforest":
            raise ExportError(
                f"{type(model).__name__} has its own {name}, which no export would follow."
            )
    return forest
