"""The networks of a cross-fit's folds as models, so that each can be judged on what it left out."""

from __future__ import annotations

import logging
from dataclasses import replace
from pathlib import Path

from ctsieve.store.keys import content_key
from ctsieve.training.calibration import Calibrated
from ctsieve.training.job import TrainingJob, without_part
from ctsieve.training.packaging import card_of, model_files, write_model
from ctsieve.training.tier_one import FirstTier
from ctsieve.training.tier_two import SecondTier

log = logging.getLogger(__name__)

NOTE = (
    "This is fold {} of a training. Its proposer's checkpoint was chosen on the patients that it "
    "left out, and its calibration and thresholds were fitted on those of all folds. "
    "Any outliner is the final model's."
)


def write_fold_models(
    job: TrainingJob,
    first: FirstTier,
    second: SecondTier,
    calibrated: Calibrated,
    outliner: Path | None,
) -> None:
    """Into the working folder, under a name that no other training has."""
    for part, fitted in second.folds.items():
        scans = [scan for scan in first.scans if scan.part != part]
        own = replace(first, scans=scans, graph=first.part_graphs[part], progress=None)
        files, notes = model_files(own, fitted, outliner), [NOTE.format(part + 1)]
        card = card_of(
            without_part(job, part), own, fitted, calibrated, files, seconds=0, notes=notes
        )
        folder = job.work / f"fold-{part + 1}-{content_key(card)[:12]}"
        write_model(card, files, folder)
        log.info("the model of fold %d is in %s", part + 1, folder)
