"""The command line that the comparison scripts share."""

import argparse
from collections.abc import Sequence
from pathlib import Path


def existing_folder(name: str) -> Path:
    if not Path(name).is_dir():
        raise argparse.ArgumentTypeError(f"there is no folder {name}")
    return Path(name)


def make_parser(
    description: str, parts: Sequence[str] = (), takes_data: bool = True
) -> argparse.ArgumentParser:
    """Return a parser with `--data`, and with `--only` to choose among a script's parts."""
    parser = argparse.ArgumentParser(description=description)
    if takes_data:
        parser.add_argument(
            "--data", type=existing_folder, help="Parquet files, as in docs/benchmarks.md"
        )
    if parts:
        parser.add_argument("--only", nargs="+", choices=parts, default=parts, help="default: all")
    return parser
