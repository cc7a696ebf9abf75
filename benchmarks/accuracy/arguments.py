"""The arguments that the accuracy benchmarks share."""

from argparse import ArgumentParser, RawDescriptionHelpFormatter
from pathlib import Path


def data_parser(description: str, *, work: bool = False, model: bool = False) -> ArgumentParser:
    parser = ArgumentParser(description=description, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA", help="the folder of real data")
    if work:
        parser.add_argument("work", type=Path, metavar="WORK", help="keeps what a rerun can reuse")
    if model:
        parser.add_argument("--model", type=Path, help="a model folder, if not the bundled one")
    return parser
