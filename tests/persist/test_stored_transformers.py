"""Imputers and selectors that earlier releases stored still open, and give the same tables."""

import pickle
from pathlib import Path

import pytest
from stored_models import QUERY_ROWS, transformed, with_gaps

import rforest

FOLDERS = sorted((Path(__file__).parents[1] / "stored").glob("*/transformers"))
LOADERS = {".rforest": rforest.load, ".pickle": lambda file: pickle.loads(file.read_bytes())}

pytestmark = [
    pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.parent.name),
    pytest.mark.parametrize("suffix", LOADERS),
]


def test_an_imputer_fills_as_it_did(folder, suffix):
    imputer = LOADERS[suffix](folder / f"imputer{suffix}")
    assert imputer.transform(with_gaps(QUERY_ROWS)).notna().all(axis=None)
    assert transformed(imputer) == (folder / "imputer.csv").read_text()


def test_a_selector_keeps_what_it_did(folder, suffix):
    selector = LOADERS[suffix](folder / f"selector{suffix}")
    assert transformed(selector) == (folder / "selector.csv").read_text()
    assert "number" in selector.get_feature_names_out()
    assert selector.estimator.max_depth == 4
