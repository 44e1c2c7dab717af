"""What the examples share: a command line, reading a CSV file, and saving a plot."""

import argparse
import csv
from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure


def parser(description: str, data_help: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", nargs="?", type=existing_file, help=data_help)
    parser.add_argument("--decimal", default=".", choices=".,", help="the file's decimal mark")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "output")
    return parser


def existing_file(name: str) -> Path:
    if not Path(name).is_file():
        raise argparse.ArgumentTypeError(f"there is no file {name}")
    return Path(name)


def read_table(path: Path | str, decimal: str, needed: Iterable[str] = ()) -> pd.DataFrame:
    """Read a table with any delimiter, put its header in lower case, and check for `needed`."""
    try:
        frame = pd.read_csv(
            path,
            sep=None,
            engine="python",
            encoding="utf-8-sig",
            decimal=decimal,
            na_values="?",
            skipinitialspace=True,
        )
    except (ValueError, csv.Error) as error:
        raise SystemExit(f"{path} is not a UTF-8 table with a header line: {error}") from None
    frame = frame.rename(columns=lambda name: name.strip().lower())
    # Spreadsheets add empty rows, and empty or unnamed columns.
    frame = frame.loc[:, ~frame.columns.str.startswith("unnamed: ")]
    frame = frame.dropna(how="all").dropna(how="all", axis="columns")
    if missing := [name for name in needed if name not in frame]:
        raise SystemExit(
            f"In {path}, the columns {missing} are absent or empty. The header must be on the "
            f"first line. The columns with values are {list(frame)}."
        )
    if frame.columns.has_duplicates:
        raise SystemExit(f"{path} has two columns of one name, among {list(frame)}.")
    return frame.map(lambda cell: cell.strip() if isinstance(cell, str) else cell)


def require_numbers(frame: pd.DataFrame) -> None:
    """Stop at a cell that is not a number. It would turn its whole column into text."""
    for name, column in frame.items():
        is_text = column.notna() & pd.to_numeric(column, errors="coerce").isna()
        if is_text.any():
            raise SystemExit(
                f"Column {name!r} should hold numbers, but data row {is_text.idxmax() + 1} has "
                f"{column[is_text].iloc[0]!r}. Mark a missing value by '?' or an empty cell; "
                "for a decimal comma, pass --decimal ,"
            )


def require_values(frame: pd.DataFrame) -> None:
    """Stop at a gap in the columns that are to be predicted."""
    for name, column in frame.items():
        if column.hasnans:
            raise SystemExit(f"Column {name!r} is empty in data row {column.isna().idxmax() + 1}.")


def download(fetch: Callable[[], pd.DataFrame], source: str) -> pd.DataFrame:
    try:
        return fetch()
    except OSError as error:
        raise SystemExit(f"The download failed ({error}). Pass the path of {source}.") from None


def save(figure: Figure, folder: Path, name: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(folder / f"{name}.png", dpi=110)
    print(f"Saved {folder / name}.png")
