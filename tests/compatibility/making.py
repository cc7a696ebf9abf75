"""What the scripts that write the archives share. It has to run in every release."""

import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

import ctsieve

SHAPE, SPACING_MM = (24, 48, 48), (3.0, 1.875, 1.875)
TINY = {
    "region": "body",
    "detector": None,
    "window_hu": (-100, 300),
    "proposer_spacings_mm": (1.25,),
    "proposer_widths": (8, 8),
    "proposer_steps": 160,
    "proposer_rate": 0.015,
    "proposer_batch": 2,
    "max_candidates": 10,
    "view_pixels": 8,
    "scales_mm": (24,),
    "shifts": 1,
    "turns": 3,
    "widths": ((4,),),
    "kernels": (3,),
    "hidden_units": 8,
    "experts": 2,
    "autoencoder_widths": (8,),
    "code_size": 4,
    "autoencoder_steps": 10,
    "steps": 80,
    "batch_size": 8,
    "learning_rate": 0.02,
    "cross_fit": False,
}


def phantom(number):
    """A cylinder of water with a rod and two balls, without noise so that it packs well."""
    random, name = np.random.default_rng(number), f"scan-{number}"
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = np.diag(SPACING_MM)[::-1], random.integers(-200, 200, 3)
    offsets_mm = np.moveaxis(np.indices(SHAPE), 0, -1) @ affine[:3, :3].T
    hu = np.where(np.linalg.norm(offsets_mm[..., :2] - 45, axis=-1) < 42, 0, -1000)
    hu[np.linalg.norm(offsets_mm[..., :2] - (45, 67), axis=-1) < 4] = 200
    balls_mm = np.array([[27, 36, 25], [62, 38, 47]]) + random.integers(-4, 5, (2, 3))
    for ball_mm in balls_mm:
        hu[np.linalg.norm(offsets_mm - ball_mm, axis=-1) < 5] = 200
    places_mm = affine[:3, 3] + [*balls_mm, (45, 67, 20), (45, 67, 50), (45, 20, 36)]
    return ctsieve.Case(
        name,
        f"patient-{number}",
        ctsieve.Scan.from_array(hu, affine, id=name),
        lesions=ctsieve.Marks.of(name, places_mm[:2], diameters_mm=10),
        candidates=ctsieve.Marks.of(name, places_mm, probabilities=random.random(5).round(2)),
        split="test" if number == 4 else "",
    )


def command(home, line):
    subprocess.run([sys.executable, "-m", "ctsieve", *line.split()], cwd=home, check=True)


def pack(home, archive):
    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    for file in (*home.rglob("index.json"), *home.rglob("inputs.csv")):
        file.write_bytes(file.read_bytes().replace(bytes(home), b"{HOME}"))
    with tarfile.open(archive, "w:xz") as packed:
        for path in sorted(home.iterdir()):
            packed.add(path, path.name, filter=anonymous)


def make(fill):
    """Write the archive that the command line names."""
    with tempfile.TemporaryDirectory() as folder:
        fill(Path(folder).resolve())
        pack(Path(folder).resolve(), sys.argv[1])
