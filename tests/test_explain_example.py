"""The worked explanation finds the causes that its table was made with."""

import re
import sys
from pathlib import Path

import pytest
from explanations import raw_table
from isolation import run

pytestmark = pytest.mark.slow
EXAMPLE = Path(__file__).parents[1] / "examples" / "explain_prices.py"


def test_made_up_bookings(tmp_path):
    printed = run([sys.executable, EXAMPLE, "--out", tmp_path])
    assert re.search(r"importance: room, arrival, .*, country\n", printed)
    assert re.search(r"\+\d+\.\d  room = suite", printed)
    base, prediction = map(float, re.search(r"base of (\S+) .* of (\S+)", printed).groups())
    values = map(float, re.findall(r"^ +([+-]\d+\.\d)  ", printed, re.MULTILINE))
    assert base + sum(values) == pytest.approx(prediction, abs=0.4)
    assert len(list(tmp_path.glob("explain_prices*.png"))) == 2


def test_a_file_of_the_users(tmp_path):
    X, y = raw_table()
    X.assign(Sales=y).to_csv(path := tmp_path / "sales.csv", index=False)
    options = ["--target", "Sales", "--dates", "day", "--out", tmp_path]
    assert "importance: day" in run([sys.executable, EXAMPLE, path, *options])
