"""Train a lung model on the training side of the real data. Run it again to go on.

Further arguments are recipe fields, such as `steps=60000`. The folds' models stay in WORK, for the
benchmark `held_out`. All get the bundled outliner, which `train_outliner` trains.
"""

import json
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

import ctsieve
from benchmarks.accuracy.arguments import data_parser
from benchmarks.accuracy.data import cancer_cases, subsets_of
from benchmarks.accuracy.train_outliner import add_to_model
from ctsieve.io.scan_lists import read_scan_list
from ctsieve.io.scans import as_scan
from ctsieve.model.card import CARD, OUTLINER
from ctsieve.recipe import parse_settings
from ctsieve.store.arrays import load_marks, save_marks
from ctsieve.training.data.labels import near_lesions

TEST_SUBSET, TRAINING_PATIENT = "7", "LIDC-IDRI-0007"
SETTINGS = {
    "presume_healthy": True,
    "folds": 3,
    "fold_effort": 1,
    "tumour_copies": 126,
    "blended_copies": 42,
    "proposer_steps": 14_000,
    "steps": 18_000,
    "outliner_steps": 0,
}
SUSPICIOUS = 0.02  # the bundled model's probability
# The noisiest copies go beyond this, but in such noise most small nodules are lost.
KNOWN_NOISE_HU = 117.4
NOTES = (
    "Trained on LIDC-IDRI, as annotated by its radiologists, LUNA16 and other public collections. "
    "README.md beside the bundled model's card has the credits and licences.",
    "No figure of this model is a LUNA16 score.",
)


def with_suspicious_places_excluded(case: ctsieve.Case, work: Path) -> ctsieve.Case:
    """A cancer patient has more lesions than the marked one, and they must not pass for healthy.

    So nothing is learned where the bundled model sees a finding, or where lung is missing.
    """
    path = work / "suspicious" / f"{case.id}.npz"
    if not path.exists():
        model, scan = ctsieve.load_model(), as_scan(case.source)
        found, missing = model.detect(scan), model.survey(scan).region.missing
        found = found.take(found.probabilities >= SUSPICIOUS)
        found = found.take(~near_lesions(found, case.lesions, model.card.recipe))
        parts = missing.reported if missing else []
        centres_mm = [*found.centres_mm, *(part.centre_mm for part in parts)]
        sizes_mm = [*np.nan_to_num(found.diameters_mm), *(part.diameter_mm for part in parts)]
        save_marks(ctsieve.Marks.of(case.id, centres_mm, diameters_mm=sizes_mm), path)
    return replace(case, excluded=load_marks(path, case.id))


def cap_known_noise(folder: Path) -> None:
    """So that a scan is `limited` by its noise although training has seen a worse one."""
    card = json.loads((folder / CARD).read_bytes())
    card["known"]["noise_hu"] = min(card["known"]["noise_hu"], KNOWN_NOISE_HU)
    (folder / CARD).write_text(json.dumps(card, indent=1) + "\n", encoding="utf-8")


def main() -> None:
    parser = data_parser(__doc__, work=True)
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--output", "-o", type=Path, required=True, help="a new model folder")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model-version", default="")
    arguments = parser.parse_intermixed_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")

    data = arguments.data
    scans, subsets = ctsieve.read_dataset(data / "scans").cases, subsets_of(data)
    cancers = [with_suspicious_places_excluded(case, arguments.work) for case in cancer_cases(data)]
    leave_out = {name for name, subset in subsets.items() if subset == TEST_SUBSET}
    leave_out -= {TRAINING_PATIENT}
    leave_out |= set(read_scan_list(data / "reserved_patients.txt").values())
    model = ctsieve.train(
        ctsieve.Dataset((*scans, *cancers), "chests"),
        output=arguments.output,
        task="lung-nodule",
        recipe="volume",
        settings=SETTINGS | parse_settings(arguments.settings),
        cubes=data / "cubes",
        patches=data / "patches/patches.csv",
        leave_out=leave_out,
        seed=arguments.seed,
        work=arguments.work,
        notes=NOTES,
        name="lung-nodule",
        model_version=arguments.model_version,
    )
    for folder in (model.path, *arguments.work.glob("fold-*")):
        add_to_model(ctsieve.load_model().path / OUTLINER, folder)
        cap_known_noise(folder)
    print(*model.card.notes, model.card.validation, sep="\n")


if __name__ == "__main__":
    main()
