"""Roth et al.'s tasks on simulated lesions in real scans.

Every lesion is synthetic. Each step is kept in WORK, which needs about 6 GB.
"""

from pathlib import Path

import numpy as np

from benchmarks.accuracy.arguments import data_parser
from benchmarks.accuracy.detectors import ranks
from benchmarks.accuracy.simulation.hosts import REAL_POLYPS, Hosts
from benchmarks.accuracy.tasks import TASKS, ctsieve
from benchmarks.tables import print_table
from ctsieve import Dataset, Marks, Model, evaluate, load_model, read_dataset, read_marks, read_scan
from ctsieve.candidates.classical import detect_candidates
from ctsieve.datasets.layouts import write_dataset
from ctsieve.evaluation import froc
from ctsieve.evaluation.matching import hits
from ctsieve.measure.columns import SizeNote

RECIPE = Path(__file__).with_suffix(".toml")
# False positives per test scan. A copy of the colon's test part is half a scan.
RATES = {"lymph-node": 3.0, "bone-lesion": 3.0, "colon-polyp": 1.5}


def run_task(task: str, hosts: Hosts, work: Path) -> None:
    for side in ("train", "test"):
        if not (work / side / "scans.csv").exists():
            write_dataset(work / side, hosts.cases(task, side))
    if not (work / "model").exists():
        ctsieve("train", work / "train", "--task", task, "--recipe", RECIPE, "-o", work / "model")
    if not (work / "candidates.csv").exists():
        ctsieve("candidates", work / "test", "--detector", task, "-o", work / "candidates.csv")
    if not (work / "run" / "findings.csv").exists():
        ctsieve("detect", work / "test", "--model", work / "model", "-o", work / "run")


def tier_one(test: Dataset, candidates: Marks, hit_radius_mm: float | None) -> dict[str, str]:
    found = candidates.by_scan()
    counts = [len(found[case.id]) for case in test.cases]

    def reached(radius_mm: float | None) -> str:
        places = [p for case in test.cases for p in ranks(found[case.id], case.lesions, radius_mm)]
        return f"{np.isfinite(places).sum()} of {len(places)} ({np.isfinite(places).mean():.2f})"

    return {
        "Candidates per scan": f"{np.median(counts):.0f} ({min(counts)} to {max(counts)})",
        "Lesions reached": reached(hit_radius_mm),
        "Lesions reached inside their radius": reached(None),
    }


def sensitivities(task: str, work: Path) -> dict[str, str]:
    rate = RATES[task]
    alone, both = (
        evaluate(work / marks, work / "test", task=task) for marks in ("candidates.csv", "run")
    )
    # The same seed draws the same patients, so the difference is paired.
    before, after = (froc.resampled_sensitivity(e.matches, [rate], 1000, 0) for e in (alone, both))

    def cell(value: float, samples: np.ndarray, form: str = ".2f") -> str:
        (low,), (high,) = froc.interval(samples)
        return f"{value:{form}} ({low:{form}} to {high:{form}})"

    gain = both.sensitivity_at(rate) - alone.sensitivity_at(rate)
    return {
        "Sensitivity, tier one alone": cell(alone.sensitivity_at(rate), before),
        "Sensitivity, both tiers": cell(both.sensitivity_at(rate), after),
        "Paired difference": cell(gain, after - before, "+.2f"),
        "CPM, tier one alone and both tiers": f"{alone.cpm:.2f}, {both.cpm:.2f}",
    }


def sizes(task: str, test: Dataset, findings: Marks) -> dict[str, str]:
    """The error of each lesion's best finding, if measured. Polyps go by their long axis."""
    errors_mm, noted = [], []
    for case in test.cases:
        found = findings.take(findings.scan_ids == case.id).ranked()
        sizes_mm = found.columns["long_axis_mm"] if task == "colon-polyp" else found.diameters_mm
        for column, true_mm in zip(
            hits(found, case.lesions, None).T, case.lesions.diameters_mm, strict=True
        ):
            if column.any() and found.columns["volume_mm3"][row := column.argmax()] > 0:
                errors_mm.append(sizes_mm[row] - true_mm)
                noted.append(SizeNote.LEAKED in found.columns["size_note"][row])
    low, middle, high = np.percentile(errors_mm, (5, 50, 95))
    return {
        "Size error, mm": f"{middle:+.1f} ({low:+.1f} to {high:+.1f}), of {len(errors_mm)}",
        "Sizes that may have leaked": str(sum(noted)),
    }


def seams(task: str, test: Dataset, hosts: Hosts, model: Model) -> dict[str, str]:
    """Whether pasting alone raises tier two's score of healthy look-alikes."""
    means = [
        [model.view_probabilities(scan, case.rejected.centres_mm).mean() for scan in scans]
        for case, host in zip(test.cases, hosts.untouched(task, "test"), strict=True)
        for scans in [(host, read_scan(case.source.path))]
    ]
    before, after = np.mean(means, axis=0)
    return {"Score of look-alikes, before and after pasting": f"{before:.3f}, {after:.3f}"}


def real_polyps(hosts: Hosts, model: Model) -> str:
    scan = hosts.colon("test")
    candidates, findings = detect_candidates(scan, "colon-polyp"), model.detect(scan)
    rows = hits(findings, REAL_POLYPS, None)
    axes_mm = findings.columns["long_axis_mm"][rows.argmax(axis=0)].round()
    return (
        f"The real polyps rank {ranks(candidates, REAL_POLYPS)} among {len(candidates)} candidates "
        f"and {ranks(findings, REAL_POLYPS)} among the findings. They get {rows.sum(axis=0)} "
        f"findings, with long axes of {axes_mm} mm."
    )


def main() -> None:
    parser = data_parser(__doc__, work=True)
    parser.add_argument("tasks", nargs="*", default=TASKS)
    options = parser.parse_args()
    hosts, columns, notes = Hosts(options.data, options.work / "hosts"), {}, []
    for task in options.tasks:
        work = options.work / task
        run_task(task, hosts, work)
        test, model = read_dataset(work / "test"), load_model(work / "model")
        candidates = read_marks(work / "candidates.csv")
        columns[task] = (
            tier_one(test, candidates, model.card.recipe.hit_radius_mm)
            | sensitivities(task, work)
            | sizes(task, test, read_marks(work / "run" / "findings.csv"))
            | seams(task, test, hosts, model)
        )
        if task == "colon-polyp":
            notes.append(real_polyps(hosts, model))
    names = columns[options.tasks[0]]
    rows = [(name, *(column[name] for column in columns.values())) for name in names]
    print_table(("Synthetic lesions", *(f"`{task}`" for task in columns)), rows)
    print(*notes)


if __name__ == "__main__":
    main()
