"""The command line that the examples share: an optional data file, and a folder for the plots."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure


def parser(description: str, data_help: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", nargs="?", type=existing_file, help=data_help)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "output")
    return parser


def existing_file(name: str) -> Path:
    if not Path(name).is_file():
        raise argparse.ArgumentTypeError(f"there is no file {name}")
    return Path(name)


def read_table(path: Path, columns: list[str], **options: Any) -> Any:
    """Read a comma-separated file, and stop with a message unless it has the named columns."""
    import pandas

    try:
        frame = pandas.read_csv(path, skipinitialspace=True, **options).rename(columns=str.strip)
    except ValueError as error:
        raise SystemExit(f"{path} is not a comma-separated UTF-8 table: {error}") from None
    if missing := [name for name in columns if name not in frame]:
        raise SystemExit(
            f"{path} must be comma-separated, with its header on the first line, but lacks the "
            f"columns {missing}. Its columns are {list(frame)}."
        )
    # Spreadsheets add empty rows and unnamed columns.
    return frame.loc[:, ~frame.columns.str.startswith("Unnamed: ")].dropna(how="all")


def download(fetch: Callable[[], Any], source: str) -> Any:
    try:
        return fetch()
    except OSError as error:
        raise SystemExit(f"The download failed ({error}). Pass the path of {source}.") from None


def save(figure: Figure, folder: Path, name: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(folder / f"{name}.png", dpi=110)
    print(f"Saved {folder / name}.png")
