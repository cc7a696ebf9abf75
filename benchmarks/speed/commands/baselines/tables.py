"""pandas reads a data set's tables, and checks nothing."""

from pathlib import Path

import pandas as pd


def work(data: Path, output: Path) -> list[pd.DataFrame]:
    names = ("scans", "annotations", "annotations_excluded", "candidates")
    return [pd.read_csv(data / f"{name}.csv") for name in names]
