"""Write version-2.tar.xz, in a checkout of 3bc01e7. See README.md."""

import json
from dataclasses import replace

from ctsieve.server.ledger import Ledger, checked_rows
from ctsieve.server.measuring import measurer_for
from making import TINY, command, make, phantom

import ctsieve
from ctsieve.batch.run import open_run
from ctsieve.datasets.layouts import write_dataset
from tests.dicom_files import write_series

POSITION = ("coordX", "coordY", "coordZ")


def judge(run):
    """What two readers' pages would send to the server, on the later exam."""
    scan_id = run.scan_ids[-1]
    found, scan = run.findings(scan_id), run.read_scan(scan_id)

    def row(reader, verdict, place_mm=(), **cells):
        known = {"seriesuid": scan_id, "scan_key": run.scan_key(scan_id), "format_version": "2"}
        place = dict.fromkeys(POSITION, "") | dict(zip(POSITION, map(str, place_mm), strict=False))
        said = {"reader": reader, "verdict": verdict, "time": "2026-12-01T09:00:00.000Z"}
        return known | place | said | cells

    def on(number, reader, verdict, **cells):
        score = f"{found.probabilities[number]:.6f}"
        return row(reader, verdict, found.centres_mm[number].round(3), probability=score, **cells)

    rod_mm = (scan.affine[:3, 3] + (45, 67, 35)).tolist()
    added = measurer_for(run).measured(scan, rod_mm, 8)["cells"]
    rows = [
        on(0, "reader-1", "accept", corrected_long_mm="17", corrected_short_mm="15"),
        on(1, "reader-1", "reject", comment="größer, als gedacht"),
        row("reader-1", "accept", rod_mm, added="1", **added),
        row("reader-1", "read"),
        on(1, "reader-2", "accept"),
    ]
    Ledger(run.folder / "verdicts").apply([(None, each) for each in checked_rows(rows)])


def fill(home):
    cases = [phantom(number) for number in range(4)]
    write_dataset(home / "dataset", cases)
    without_list = ctsieve.Dataset(tuple(replace(case, candidates=None) for case in cases))
    ctsieve.train(without_list, output=home / "model", settings=TINY)
    for number, date in ((5, "20240301"), (6, "20250303")):
        write_series(phantom(number).source, home / f"dicom/{date}", PatientID="P1", StudyDate=date)
    command(home, "detect dicom --model model -o run --fp-per-scan 8")
    judge(open_run(home / "run"))
    command(home, "report run --model model --verdicts run --dicom-sr -o report")
    command(home, "score dataset --candidates dataset/candidates.csv --model model -o scored")

    rejected = "".join(
        f"{case.id},{','.join(map(str, place_mm))},reject\n"
        for case in cases
        for place_mm in case.candidates.centres_mm[2:4]
    )
    (home / "rods.csv").write_text(f"seriesuid,{','.join(POSITION)},verdict\n{rejected}")
    adapted = ctsieve.train(
        home / "dataset",
        verdicts=home / "rods.csv",
        start_from=home / "model",
        output=home / "adapted",
    )
    stranger = phantom(7)
    scores = {
        name: ctsieve.load_model(home / name).score(stranger.source, stranger.candidates)
        for name in ("model", adapted.path.name)
    }
    figures = {name: found.probabilities.tolist() for name, found in scores.items()}
    (home / "scores.json").write_text(json.dumps(figures))

    ctsieve.run_study(home / "dataset", output=home / "study", settings=TINY, folds=2, resamples=10)


if __name__ == "__main__":
    make(fill)
