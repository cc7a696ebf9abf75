"""Write a trained model's folder and its card."""

from __future__ import annotations

import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from ctsieve.core.errors import InputError
from ctsieve.datasets.lesions import counted_once
from ctsieve.model.card import CARD, EXPERTS, NAME, OUTLINER, PROPOSER, Card, TrainingData
from ctsieve.model.domain import worst
from ctsieve.model.seen import tags_of
from ctsieve.networks.building import weights_path
from ctsieve.recipe import Recipe, task_names
from ctsieve.recipe.continuation import rebased
from ctsieve.store.atomic import PARTIAL_PREFIX
from ctsieve.store.keys import sha256
from ctsieve.training.calibration import Calibrated
from ctsieve.training.data.cache import StoredScan
from ctsieve.training.experts.fit import Fitted
from ctsieve.training.job import TrainingJob
from ctsieve.training.tier_one import FirstTier
from ctsieve.version import __version__
from ctsieve.views.poses import fixed_poses

LEAST_STEPS = 30


def check_output(folder: Path) -> None:
    """Refuse a place where a model would destroy anything, before any time is spent."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        what = "a model" if (folder / CARD).exists() else "other files"
        raise InputError(f"{folder} already holds {what}. Give a new or empty folder.")


def check_name(option: str, value: str) -> None:
    if not re.fullmatch(NAME, value):
        raise InputError(
            f"the model's {option} is {value!r}. Give at most 24 letters, digits or any of . _ + -"
        )


def default_name(recipe: Recipe) -> str:
    """A name travels in every run and DICOM object, so it quotes no folder or file of the user."""
    return f"custom-{recipe.task}" if recipe.task in task_names() else "custom"


def model_files(first: FirstTier, fitted: Fitted, outliner: Path | None) -> dict[str, Path]:
    """Where each file of the model lies in the working folder."""
    sources = {EXPERTS: fitted.graph, PROPOSER: first.graph, OUTLINER: outliner}
    files = {name: path for name, path in sources.items() if path}
    weights = {weights_path(Path(name)).name: weights_path(path) for name, path in files.items()}
    return files | {name: path for name, path in weights.items() if path.exists()}


def write_model(card: Card, files: dict[str, Path], folder: Path) -> None:
    """The card is moved in last, so a folder with a card is a whole model."""
    unset = {name for name in ("base_recipe", "fusion") if getattr(card, name) is None}
    text = card.model_dump_json(indent=1, exclude=unset)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=folder.resolve().parent) as name:
        for target, source in files.items():
            shutil.copyfile(source, Path(name, target))
        Path(name, CARD).write_text(text + "\n", encoding="utf-8")
        for target in (*files, CARD):
            shutil.move(Path(name, target), folder / target)


def too_few_steps(training: Mapping[str, float]) -> str:
    """From a card's `training`, a sentence if a network has had no chance to learn."""
    for name, tier in (("proposer", "one"), ("expert", "two")):
        if (steps := training.get(f"{name}_steps", LEAST_STEPS)) < LEAST_STEPS:
            return f"tier {tier} had {steps:g} training step(s), which is too few. Raise --minutes."
    return ""


def card_of(
    job: TrainingJob,
    first: FirstTier,
    fitted: Fitted,
    calibrated: Calibrated,
    files: Mapping[str, Path],
    *,
    seconds: float,
    notes: Sequence[str],
) -> Card:
    recipe, parent = job.recipe, job.parent
    # Networks that were kept know no more kinds of scan than they did.
    learned = first.scans if job.trains_networks else []
    known = [scan.acquisition for scan in learned] + ([parent.card.known] if parent else [])
    own = [scan for scan in first.scans if not scan.copy_of]
    whole = [scan.case for scan in own if not scan.case.sub_volume]
    training: dict[str, float] = {"seconds": round(seconds)}
    for name, progress in (("expert", fitted), ("proposer", first.progress)):
        if progress and job.trains_networks:
            training[f"{name}_steps"] = progress.steps
            training[f"{name}_data_wait_share"] = round(progress.data_wait_share, 3)
    if job.budget.is_limited and (warning := too_few_steps(training)):
        notes = [f"Too little time: {warning}", *notes]
    return Card(
        name=job.model_name or default_name(recipe),
        version=job.model_version,
        ctsieve_version=__version__,
        recipe=recipe,
        base_recipe=rebased(recipe, job.base) if job.base else None,
        poses=fixed_poses(recipe).as_lists(),
        calibration=calibrated.calibration,
        fusion=calibrated.fusion,
        operating_points=calibrated.points,
        known=worst(known),
        files={name: sha256(path) for name, path in files.items()},
        trained_on=TrainingData(
            scans=len(whole),
            fully_annotated_scans=sum(case.fully_annotated for case in whole),
            sub_volumes=len(own) - len(whole),
            patients=len({case.patient_id for case in job.cases}),
            lesions=sum(len(case.lesions) for case in counted_once(job.cases)),
            crops=len(job.crops),
            crop_patients=len({crop.patient_id for crop in job.crops}),
            blended_copies=len(first.scans) - len(job.cases),
            patches=len(job.patches),
            patch_patients=len({patch.patient_id for patch in job.patches}),
            calibration_patients=calibrated.patients,
            started_from=parent.hash if parent else None,
        ),
        experts=fitted.experts,
        category_sizes=list(fitted.category_sizes),
        parameters=fitted.parameters,
        flops_per_view=fitted.flops_per_view,
        seed=job.seed,
        training=training,
        validation=calibrated.figures,
        notes=[*calibrated.notes, *notes, *filter(None, [calibrated.comparison])],
        scan_tags=sorted({*_tags(job, own), *(parent.card.scan_tags if parent else ())}),
    )


def _tags(job: TrainingJob, scans: Sequence[StoredScan]) -> set[str]:
    ids = [name for case in job.cases for name in (case.id, case.cut_from)]
    ids += [getattr(case.source, "series_uid", "") for case in job.cases]
    ids += [crop.scan_id for crop in job.crops] + [patch.scan_id for patch in job.patches]
    return tags_of((scan.picture for scan in scans), ids)
