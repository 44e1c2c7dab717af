"""Imputers and selectors that earlier releases stored still open, and give the same tables."""

import pickle
from pathlib import Path

import pandas as pd
import pytest
from stored_models import QUERY_ROWS, frame

import rforest

STORED = Path(__file__).parent / "transformers"
LOADERS = {".rforest": rforest.load, ".pickle": lambda file: pickle.loads(file.read_bytes())}


@pytest.mark.parametrize("suffix", LOADERS)
def test_an_imputer_fills_as_it_did(suffix):
    imputer = LOADERS[suffix](STORED / f"imputer-3{suffix}")
    X = frame(QUERY_ROWS)[imputer.feature_names_in_]
    X = X.assign(
        few=X["few"].mask(QUERY_ROWS % 2 == 0), moment=X["moment"].mask(QUERY_ROWS % 5 == 0)
    )
    assert imputer.transform(X).notna().all(axis=None)
    filled = imputer.set_params(sample_posterior=False).transform(X)
    expected = pd.read_csv(STORED / "imputer-3.csv", dtype=str)
    assert filled.astype(str).to_numpy().tolist() == expected.to_numpy().tolist()


@pytest.mark.parametrize("suffix", LOADERS)
def test_a_selector_keeps_what_it_did(suffix):
    selector = LOADERS[suffix](STORED / f"selector-3{suffix}")
    kept = selector.transform(frame(QUERY_ROWS)[selector.feature_names_in_])
    assert kept.columns.tolist() == ["number"]
    assert selector.estimator.max_depth == 3
