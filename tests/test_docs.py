"""The Python code in the README and the docs runs. Each page's blocks share their variables."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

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


def test_the_index_lists_every_page_of_the_guide():
    guide = ROOT / "docs" / "guide"
    linked = set(re.findall(r"\]\(([\w-]+\.md)\)", (guide / "index.md").read_text("utf-8")))
    assert {page.name for page in guide.glob("*.md")} - linked == {"index.md"}
