"""Write a trained model's folder and its card."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

from ctsieve.core.errors import InputError
from ctsieve.model.card import CARD, EXPERTS, PROPOSER, Card, TrainingData, sha256
from ctsieve.model.domain import worst
from ctsieve.training.calibration import fit_calibration, operating_points
from ctsieve.training.experts.stage import SecondTier
from ctsieve.training.export import weights_path
from ctsieve.training.job import Job
from ctsieve.training.proposer.stage import FirstTier
from ctsieve.training.validation import validation_figures
from ctsieve.version import __version__
from ctsieve.views.poses import fixed_poses


def check_output(folder: Path) -> None:
    """Refuse a place where a model would destroy anything, before any time is spent."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        what = "a model" if (folder / CARD).exists() else "other files"
        raise InputError(f"{folder} already holds {what}. Give a new or empty folder.")


def write_model(
    job: Job, first: FirstTier, second: SecondTier, folder: Path, seconds: float, notes: list[str]
) -> None:
    """The card is moved in last, so a folder with a card is a whole model."""
    sources = {EXPERTS: second.fitted.graph, PROPOSER: first.graph}
    files = {name: path for name, path in sources.items() if path}
    files |= {weights_path(Path(name)).name: weights_path(path) for name, path in files.items()}
    card = _card(job, first, second, {name: sha256(path) for name, path in files.items()})
    card = card.model_copy(
        update={
            "notes": card.notes + notes,
            "training": card.training | {"seconds": round(seconds)},
        }
    )
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.resolve().parent) as name:
        for target, source in files.items():
            shutil.copyfile(source, Path(name, target))
        Path(name, CARD).write_text(card.model_dump_json(indent=1) + "\n", encoding="utf-8")
        for target in (*files, CARD):
            shutil.move(Path(name, target), folder / target)


def _card(job: Job, first: FirstTier, second: SecondTier, hashes: dict[str, str]) -> Card:
    recipe, parent, fitted, notes = job.recipe, job.parent, second.fitted, []
    patients = {h.scan.case.patient_id for h in second.held_out if h.scan.case.fully_annotated}
    if parent and not (job.is_divided and patients):
        calibration = parent.card.calibration
        stale = {"extrapolated": True}
        points = [point.model_copy(update=stale) for point in parent.card.operating_points]
        notes.append(
            "Too few fully annotated patients to hold any out: the calibration and thresholds "
            "are those of the model that this one started from."
        )
    else:
        fuse = recipe.fuse_tier_one and first.graph is not None
        calibration = fit_calibration(second.held_out, recipe, fuse=fuse)
        points = operating_points(
            second.held_out, calibration, recipe, in_sample=not job.is_divided
        )
        if not job.is_divided:
            notes.append(
                "Too few patients to hold any out: the calibration and thresholds come from the "
                "training scans, so expect more false positives than they say."
            )
    figures = validation_figures(second.held_out, calibration, recipe, learned=bool(first.graph))
    known = [scan.acquisition for scan in first.scans] + ([parent.card.known] if parent else [])
    return Card(
        ctsieve_version=__version__,
        recipe=recipe,
        poses=fixed_poses(recipe).as_lists(),
        calibration=calibration,
        operating_points=points,
        known=worst(known),
        files=hashes,
        trained_on=TrainingData(
            name=job.name,
            scans=len(job.cases),
            fully_annotated_scans=sum(case.fully_annotated for case in job.cases),
            patients=len({case.patient_id for case in job.cases}),
            lesions=sum(len(case.lesions) for case in job.cases),
            crops=len(job.crops),
            crop_patients=len({crop.patient_id for crop in job.crops}),
            blended_copies=len(first.scans) - len(job.cases),
            patches=len(job.patches),
            patch_patients=len({patch.patient_id for patch in job.patches}),
            calibration_patients=len(patients) * job.is_divided,
            started_from=parent.hash if parent else None,
        ),
        experts=fitted.experts,
        category_sizes=list(fitted.category_sizes),
        parameters=fitted.parameters,
        flops_per_view=fitted.flops_per_view,
        seed=job.seed,
        training={
            "expert_steps": fitted.steps,
            "expert_data_wait_share": round(fitted.data_wait_share, 3),
            "proposer_data_wait_share": round(first.data_wait_share, 3),
        },
        validation=figures if job.is_divided else {},
        notes=notes,
    )
