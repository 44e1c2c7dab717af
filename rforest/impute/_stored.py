"""An imputation as plain values and arrays. docs/model-format.md describes them."""

import numpy as np

from .._forest.predict.ensemble import Ensemble
from .._forest.stored import is_array, is_count, is_rising, require
from .._forest.tree import Shape
from .._forest.types import Array
from .._input.cells import Cells
from .._input.schema import Schema
from .._persist.state import State, fields_of, refuse_unknown, schema_from_dict, schema_to_dict
from .._persist.trees import trees_from_arrays, trees_to_arrays
from ._filling import ColumnModel, Donors, Imputation
from ._values import Values, is_classified


def imputation_to_state(imputation: Imputation) -> State:
    columns: dict[int, State] = {
        column: {
            "values": fields_of(model.values),
            "forests": [trees_to_arrays(forest.trees) for forest in model.forests],
            "donors": model.donors and model.donors._asdict(),
        }
        for column, model in imputation.models.items()
    }
    for column, scope in imputation.scopes.items():
        columns[column]["predictors"] = scope.columns[scope.columns != column]
    return {"schema": schema_to_dict(imputation.schema), "columns": columns}


def imputation_from_state(state: State) -> Imputation:
    refuse_unknown(state.keys(), ["schema", "columns"])
    imputation = Imputation(schema_from_dict(**state["schema"]), {}, {})
    for column, stored in state["columns"].items():
        require(is_count(column + 1, imputation.schema.n_columns), "a column does not exist")
        refuse_unknown(stored.keys(), ["values", "forests", "donors", "predictors"])
        imputation.models[column] = _model_from_state(imputation, column, **stored)
    return imputation


def _are_columns(numbers: Array, schema: Schema) -> bool:
    are_integers = numbers.dtype.kind == "i" and numbers.ndim == 1
    return are_integers and bool(np.all((numbers >= 0) & (numbers < schema.n_columns)))


def _model_from_state(
    imputation: Imputation,
    column: int,
    values: State,
    forests: list[State],
    donors: State | None,
    predictors: Array | None = None,
) -> ColumnModel:
    if predictors is not None:
        require(_are_columns(predictors, imputation.schema), "a predictor does not exist")
        imputation.set_predictors(column, predictors)
    kind = imputation.schema.kind_of(column)
    own, has_classes = Values(**values), is_classified(kind)
    n_values, n_features = len(own.cells), len(imputation.places[column])
    require(is_array(own.features, "f", n_values, n_features), "a column's values are missing")
    require(is_rising(own.numbers), "a column's values do not rise")
    read = kind.encode(Cells(own.cells, zone=own.zone))
    require(np.allclose(read, own.numbers, atol=0), "a column's cells are not its values")
    require(forests, "a column has no forest")
    shape = Shape(imputation.schema_to_predict(column).n_categories, 1, (n_values,) * has_classes)
    ensembles = tuple(Ensemble(trees_from_arrays(trees, shape)) for trees in forests)
    if donors is not None:
        require(is_array(donors["fills"], "i", len(donors["predictions"])), "donors are missing")
        alone = {"partners": np.empty(0, int), "n_lacking": np.zeros_like(donors["fills"])}
        donors = alone | donors
        partners, n_lacking = donors["partners"], donors["n_lacking"]
        require(_are_columns(partners, imputation.schema), "a partner does not exist")
        are_counts = np.isin(n_lacking, range(len(partners) + 1)).all()
        require(
            are_counts and is_array(n_lacking, "i", len(donors["fills"])), "gaps are miscounted"
        )
        require(is_rising(donors["predictions"]), "the donors' predictions do not rise")
        require(np.isin(donors["fills"], range(n_values)).all(), "a donor's value does not exist")
    return ColumnModel(own, has_classes, ensembles, None if donors is None else Donors(**donors))
