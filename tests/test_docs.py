"""The Python code in the README and the docs runs. Each page's blocks share their variables."""

import doctest
import inspect
import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from samples import data_for, small

import rforest
from rforest.feature_selection import BorutaSelector
from rforest.impute import ForestImputer
from rforest.model_selection import OutOfBagSearch

KINDS = [kind for kind in map(vars(rforest).get, rforest.__all__) if isinstance(kind, type)]
ROOT = Path(__file__).parents[1]
PAGES = {
    page.relative_to(ROOT).as_posix(): blocks
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("name", PAGES)
def test_the_code_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variables = {}
    for block in PAGES[name]:
        exec(compile(block, name, "exec"), variables)
    plt.close("all")


@pytest.mark.parametrize("kind", [*KINDS, OutOfBagSearch, BorutaSelector, ForestImputer])
def test_the_example_in_a_docstring_runs(kind):
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(kind), {}, kind.__name__, None, 0)
    results = doctest.DocTestRunner().run(test)
    assert results.attempted > 0 == results.failed


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize("kind", KINDS)
def test_a_docstring_explains_every_parameter_and_attribute(kind):
    model = small(kind)
    if "oob_score" in model.get_params():
        model.set_params(oob_score=True, bootstrap=True)
    X, y = data_for(rforest.DecisionTreeClassifier())
    if kind is rforest.RandomSurvivalForest:
        y = np.c_[y > 0, y]
    options = {}
    if kind is rforest.CausalForest:
        model, options = kind(64), {"treatment": np.arange(len(y)) % 2}
    model.fit(pd.DataFrame(X).add_prefix("x"), y, **options)
    attributes = [
        name for name in dir(model) if re.fullmatch(r"[a-z]\w*_", name) and hasattr(model, name)
    ]
    explained = re.findall(r"^(\w+) : ", inspect.getdoc(kind), re.MULTILINE)
    assert {*model.get_params(), *attributes} - set(explained) == set()
    signature = inspect.signature(kind.fit)
    assert len(str(signature)) < 40 * len(signature.parameters)


def test_the_index_lists_every_page_of_the_guide():
    guide = ROOT / "docs" / "guide"
    linked = set(re.findall(r"\]\(([\w-]+\.md)\)", (guide / "index.md").read_text("utf-8")))
    assert {page.name for page in guide.glob("*.md")} - linked == {"index.md"}
