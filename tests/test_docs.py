"""The Python code in the README and the docs runs. Each page's blocks share their variables."""

import re
from pathlib import Path

import pytest

import rforest

ROOT = Path(__file__).parents[1]
PAGES = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("name", PAGES)
def test_the_code_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variables = {}
    for block in PAGES[name]:
        exec(compile(block, name, "exec"), variables)


def test_the_api_page_lists_every_public_name():
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    for module in rforest, rforest.inspection, rforest.plot, rforest.dask:
        assert [name for name in module.__all__ if name not in page] == []
