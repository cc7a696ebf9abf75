"""Train the bundled outliner again.

It learns from the training cubes outside LUNA16's subsets 0 and 1, which are kept for validation.
Masses are painted into the fully annotated training scans.
"""

import json
import logging
import shutil
from pathlib import Path

import ctsieve
from benchmarks.accuracy.arguments import data_parser
from benchmarks.accuracy.data import cubes_of
from ctsieve.io.scans import as_scan
from ctsieve.model.card import CARD, OUTLINER
from ctsieve.networks.building import weights_path
from ctsieve.networks.devices import torch_device
from ctsieve.store.keys import sha256
from ctsieve.training.budget import Budget
from ctsieve.training.outliner.fit import fit_outliner

STEPS = 15_000


def add_to_model(graph: Path, model: Path) -> None:
    card = json.loads((model / CARD).read_bytes())
    for source, name in (
        (graph, OUTLINER),
        (weights_path(graph), weights_path(Path(OUTLINER)).name),
    ):
        card["files"][name] = sha256(Path(shutil.copyfile(source, model / name)))
    (model / CARD).write_text(json.dumps(card, indent=1) + "\n", encoding="utf-8")


def main() -> None:
    parser = data_parser(__doc__, work=True)
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--into", type=Path, help="a model's folder, which gets the outliner")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    arguments.work.mkdir(parents=True, exist_ok=True)
    cases = ctsieve.read_dataset(arguments.data / "scans").cases
    fit_outliner(
        "outliner",
        cubes_of(arguments.data, "train"),
        graph=arguments.work / OUTLINER,
        steps=arguments.steps,
        budget=Budget(),
        seed=0,
        device=torch_device("auto"),
        chests=(as_scan(c.source) for c in cases if c.split == "train" and c.fully_annotated),
    )
    if arguments.into:
        add_to_model(arguments.work / OUTLINER, arguments.into)


if __name__ == "__main__":
    main()
