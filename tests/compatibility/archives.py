import tarfile
from pathlib import Path

import numpy as np

from tests.batch.builders import rows_of


def unpacked(name, folder):
    with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    for index in folder.rglob("index.json"):
        index.write_text(index.read_text().replace("{HOME}", folder.as_posix()))
    return folder


def numbers(path, scan_id=None, *, least=0.0):
    """Each row's position and probability."""
    rows = [row for row in rows_of(path) if scan_id in (None, row["seriesuid"])]
    names = ("coordX", "coordY", "coordZ", "probability")
    table = np.array([[float(row[name]) for name in names] for row in rows])
    return table[table[:, 3] >= least]


def assert_same(marks, stored):
    np.testing.assert_allclose(marks.centres_mm, stored[:, :3], atol=0.002)
    np.testing.assert_allclose(marks.probabilities, stored[:, 3], atol=1e-5)
