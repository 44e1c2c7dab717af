"""The examples run, on small generated files of the real files' form."""

import re
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from isolation import run

pytestmark = pytest.mark.slow
EXAMPLES = Path(__file__).parents[1] / "examples"


def example(name, folder, *frames):
    """Run an example on the frames, check that it saved a plot, and return what it printed."""
    paths = [folder / f"{index}.csv" for index in range(len(frames))]
    for frame, path in zip(frames, paths, strict=True):
        path.write_text(frame if isinstance(frame, str) else frame.to_csv(index=False, na_rep="?"))
    printed = run([sys.executable, EXAMPLES / f"{name}.py", *paths, "--out", folder])
    assert list(folder.glob(f"{name}*.png"))
    return printed


def figures(pattern, printed):
    return [float(number) for number in re.findall(pattern, printed)]


def cars():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((200, 5)), columns=["displ", "hp", "weight", "accel", "size"])
    return frame.assign(origin=rng.choice(["US", "Asia"], 200), mpg=30 - 20 * frame.displ)


def test_quickstart():
    printed = run([sys.executable, EXAMPLES / "quickstart.py"])
    ours, theirs = figures(r"accuracy ([\d.]+)%", printed)
    assert ours == pytest.approx(theirs, abs=1.5)


def test_boosting(tmp_path):
    frame = cars()
    printed = example("boosting", tmp_path, frame.rename(columns={"mpg": "Sale_Price"}))
    assert min(figures(r"R2 ([\d.]+)", printed)) > 0.95


def test_cervical_cancer(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"Age": rng.integers(15, 60, 200), "Smokes": rng.choice([0, 1, np.nan], 200)}
    )
    for label in ("Hinselmann", "Schiller", "Cytology", "Biopsy"):
        frame[label] = (rng.random(200) < 0.15).astype(int)
    printed = example("cervical_cancer", tmp_path, frame)
    assert len(set(figures(r"accuracy ([\d.]+)%", printed))) == 1
    assert (
        np.mean(figures(r"pooled AUC ([\d.]+)", printed))
        > 0.75
        > np.mean(figures(r"real AUC ([\d.]+)", printed))
    )


def test_iris(tmp_path):
    assert figures(r"Forest: (\d+)%", example("iris", tmp_path))[0] >= 96
    frame = cars().iloc[:, :4].assign(species=lambda f: np.where(f.displ > 0.5, "a$", "$b"))
    assert figures(r"Forest: (\d+)%", example("iris", tmp_path, frame))[0] >= 96


def test_auto_mpg(tmp_path):
    assert "Importances: displ" in example("auto_mpg", tmp_path, cars())


def test_intervals(tmp_path):
    assert figures(r"hold ([\d.]+)%", example("intervals", tmp_path)) == [pytest.approx(90, abs=5)]


def test_forecasting(tmp_path):
    dates = pd.date_range("2010-01-01", periods=3700)
    demand = np.arange(3700) / 200 + np.random.default_rng(0).normal(size=3700)
    printed = example("forecasting", tmp_path, pd.DataFrame({"date": dates, "demand": demand}))
    out_of_bag, calibrated = figures(r"hold ([\d.]+)%", printed)
    assert out_of_bag + 5 < calibrated == pytest.approx(90, abs=5)


def test_gene_variants(tmp_path):
    ids = np.arange(90)
    variants = pd.DataFrame(
        {"ID": ids, "Gene": "BRCA1", "Variation": [f"V{i}" for i in ids], "Class": ids % 3 + 1}
    )
    text = "ID,Text\n" + "".join(f"{i}||A paper, about topic{i % 3}.\n" for i in ids)
    assert figures(r"error ([\d.]+)%", example("gene_variants", tmp_path, variants, text)) == [0, 0]
    with pytest.raises(AssertionError, match="Kaggle"):
        example("gene_variants", tmp_path)


def test_why_forests_work(tmp_path):
    frame = cars().iloc[:, :5].assign(label=lambda f: f.sum(axis=1) > 2.5)
    tree, _, forest, _ = figures(
        r"5-fold error ([\d.]+)%", example("why_forests_work", tmp_path, frame)
    )
    assert forest < tree


@pytest.fixture
def common(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return import_module("common")


@pytest.mark.parametrize(
    ("text", "decimal"),
    [
        ("mpg;origin\n1.5;US\n?;Asia\n", "."),
        ("mpg\torigin\r\n1.5\tUS\r\n\tAsia\r\n", "."),
        ("\ufeffMPG, Origin ,notes,\n1.5, US ,,\n,Asia,,\n,,,\n", "."),
        ("mpg;origin\n1,5;US\n;Asia\n", ","),
    ],
)
def test_an_ordinary_file_reads_as_a_clean_one(common, tmp_path, text, decimal):
    (tmp_path / "cars.csv").write_bytes(text.encode())
    found = common.read_table(tmp_path / "cars.csv", decimal, ["mpg", "origin"])
    expected = pd.DataFrame({"mpg": [1.5, np.nan], "origin": ["US", "Asia"]})
    pd.testing.assert_frame_equal(found, expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mpg,origin\n1.5,\n2.5,\n", r"\['origin'\] are absent or empty"),
        ("mpg;origin\n1,5;US\n", r"row 1 has '1,5'.*--decimal"),
        ("mpg,MPG,origin\n1,2,US\n", "two columns of one name"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_cause(common, tmp_path, text, message):
    path = tmp_path / "cars.csv"
    path.write_text(text)
    with pytest.raises(SystemExit, match=message):
        common.require_numbers(common.read_table(path, ".", ["mpg", "origin"])[["mpg"]])
