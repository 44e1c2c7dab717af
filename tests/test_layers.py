"""Imports point one way: public modules, then _compat, then _forest, then _core."""

import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "rforest"


@pytest.mark.parametrize(
    ("layer", "forbidden"),
    [
        ("_core", r"sklearn|scipy|\.\."),
        ("_forest", r"sklearn|\.\.(?!_core)"),
        ("_compat", r"\.\.(?!_core|_forest)"),
    ],
)
def test_a_layer_imports_nothing_above_it(layer, forbidden):
    files = list((SOURCE / layer).glob("*.p[xy]*"))
    assert files
    pattern = re.compile(rf"^\s*(from|c?import) (rforest|{forbidden})", re.MULTILINE)
    assert [file.name for file in files if pattern.search(file.read_text("utf-8"))] == []
