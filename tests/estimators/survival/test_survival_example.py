"""The survival example runs on its own data and on a file, and its curves fit held-out rows."""

import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from isolation import run

EXAMPLE = Path(__file__).parents[3] / "examples" / "survival.py"


@pytest.mark.slow
@pytest.mark.parametrize("from_file", [False, True])
def test_the_curves_match_what_happened(from_file, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "trial.csv"
    dose = rng.random(2000)
    trial = {"Dose": dose, "Time": rng.exponential(np.exp(4 * dose)), "Event": dose * 1e3 % 5 > 1}
    pd.DataFrame(trial).astype({"Event": int}).to_csv(path, index=False)
    printed = run([sys.executable, EXAMPLE, *[path] * from_file, "--out", tmp_path])
    gaps = [float(gap) for gap in re.findall(r"differ by ([\d.]+)", printed)]
    assert float(re.search(r"([\d.]+) held out", printed)[1]) > 0.68
    assert len(gaps) == 3
    assert max(gaps) < 0.06
    assert (tmp_path / "survival.png").is_file()
