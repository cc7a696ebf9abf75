"""What a Python user writes in place of each command."""

from pathlib import Path

import ctsieve
from benchmarks.speed.commands.sizes import SETTINGS
from ctsieve.batch.export import export_run


def run_of(data: Path) -> Path:
    return data.with_name(f"{data.name}-run")


def detect(data: Path, output: Path) -> None:
    model = ctsieve.load_model()
    found = [model.detect(source) for source in ctsieve.find_scans(data / "scans").sources]
    ctsieve.write_marks(ctsieve.Marks.concatenate(found), output)


def score(data: Path, output: Path) -> None:
    model, points, found = (
        ctsieve.load_model(),
        ctsieve.read_marks(data / "points.csv").by_scan(),
        [],
    )
    for source in ctsieve.find_scans(data / "scans").sources:
        scan = ctsieve.read_scan(source)
        found.append(model.rank(scan, model.score(scan, points[source.id])))
    ctsieve.write_marks(ctsieve.Marks.concatenate(found), output)


def read_scans(data: Path, output: Path) -> None:
    for case in ctsieve.read_dataset(data).cases:
        ctsieve.read_scan(case.source)


def read_tables(data: Path, output: Path) -> None:
    ctsieve.read_dataset(data)


def evaluate(data: Path, output: Path) -> None:
    ctsieve.evaluate(data / "a.csv", data / "annotations.csv", scans=data / "scans.csv").as_dict()


def compare(data: Path, output: Path) -> None:
    marks = data / "a.csv", data / "b.csv"
    ctsieve.compare(*marks, data / "annotations.csv", scans=data / "scans.csv").as_dict()


def train(data: Path, output: Path) -> None:
    ctsieve.train(data, output=output, task="lung-nodule", settings=SETTINGS)


def study(data: Path, output: Path) -> None:
    done = ctsieve.run_study(data, output=output, task="lung-nodule", settings=SETTINGS, folds=2)
    if done.failures:
        raise RuntimeError(done.failures)


def report(data: Path, output: Path) -> None:
    if problems := ctsieve.report(run_of(data), output).problems:
        raise RuntimeError(problems)


def export_seg(data: Path, output: Path) -> None:
    _export(data, output, "dicom-seg")


def export_mask(data: Path, output: Path) -> None:
    _export(data, output, "mask")


def _export(data: Path, output: Path, to: str) -> None:
    for exported in export_run(run_of(data), to=to, output=output):
        if exported.error:
            raise RuntimeError(exported.error)
