"""Train each task on phantoms and score it on new ones.

Everything here is synthetic. Training is timed by the clock, so run it on a quiet machine.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from ctsieve import evaluate, load_recipe

TASKS = ("lymph-node", "bone-lesion", "colon-polyp")
TRAINING_SCANS, NEW_SCANS = 12, 6
TARGET_CPM = 0.6


def ctsieve(*arguments: object) -> None:
    command = [sys.executable, "-m", "ctsieve", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=sys.stderr)


def trial(task: str, work: Path, minutes: float, seed: int) -> tuple[str, bool]:
    """A row of the table, and whether the model meets the target."""
    old, new, model, run = (work / name for name in ("old", "new", "model", "run"))
    ctsieve("phantoms", "--task", task, "-n", TRAINING_SCANS, "--seed", seed, "-o", old)
    ctsieve("phantoms", "--task", task, "-n", NEW_SCANS, "--seed", seed + 1, "-o", new)
    ctsieve("train", old, "--task", task, "--minutes", minutes, "-o", model)
    ctsieve("detect", new, "--model", model, "-o", run)
    ctsieve("candidates", new, "--detector", load_recipe(task).detector, "-o", work / "marks.csv")
    learned, classical = (
        evaluate(marks, new / "annotations.csv", scans=new / "scans.csv", task=task)
        for marks in (run / "findings.csv", work / "marks.csv")
    )
    met = learned.cpm >= TARGET_CPM and learned.cpm > classical.cpm
    cells = [
        f"{one.cpm:.2f} ({one.cpm_interval[0]:.2f} to {one.cpm_interval[1]:.2f})"
        for one in (learned, classical)
    ]
    return f"| `{task}` | {' | '.join(cells)} | {'met' if met else 'missed'} |", met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=TASKS)
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--seed", type=int, default=1, help="the new phantoms take the next")
    options = parser.parse_args()
    results = []
    for task in options.tasks:
        with tempfile.TemporaryDirectory() as work:
            results.append(trial(task, Path(work), options.minutes, options.seed))
    print("| Task | Trained model, CPM | Classical detector, CPM | Target |\n|---|---|---|---|")
    print(*(row for row, _ in results), sep="\n")
    sys.exit(0 if all(met for _, met in results) else 1)


if __name__ == "__main__":
    main()
