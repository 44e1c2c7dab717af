"""The check that a model is one of ours."""


def require_model(model: object, kind: type, name: str) -> None:
    if not isinstance(model, kind):
        raise TypeError(f"model must be an rforest {name}, not {type(model).__name__}.")
