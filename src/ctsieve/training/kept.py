"""Going on from a model without changing its networks, which a few lesions could only spoil."""

from __future__ import annotations

from ctsieve.model.card import EXPERTS
from ctsieve.model.detector import Model
from ctsieve.training.experts.fit import Fitted
from ctsieve.training.job import Round, TrainingJob, can_host

ENOUGH_LESIONS = 100  # in fully annotated scans, for fine-tuning to be worth its risk
ENOUGH_PATIENTS = 10


class KeptJob(TrainingJob):
    """No network learns, so every patient is as good as held out."""

    @property
    def fits_proposer(self) -> bool:
        return False

    @property
    def fits_outliner(self) -> bool:
        return False

    @property
    def is_divided(self) -> bool:
        return True

    def part_of(self, patient_id: str) -> int:
        return 0

    @property
    def rounds(self) -> tuple[Round, ...]:
        return (Round("all", (), 0),)

    def time_shares(self) -> dict[str, float]:
        return {"candidates": 2, "calibration, all": 1, "thresholds": 1}


def has_few_lesions(job: TrainingJob) -> bool:
    """Whether the job has nothing but a few lesions to fine-tune on."""
    lesions = 0
    for case in job.cases:
        classes = case.candidates.columns.get("class") if case.candidates else None
        listed = 0 if classes is None else int((classes == 1).sum())
        lesions += (len(case.lesions) or listed) * case.fully_annotated
    return lesions < ENOUGH_LESIONS and not (job.crops or job.patches)


def sets_thresholds(job: TrainingJob) -> bool:
    """The parent's thresholds suit its own candidates better than those of a few scans would."""
    patients = {case.patient_id for case in job.cases if can_host(case)}
    return job.has_candidates or len(patients) >= ENOUGH_PATIENTS


def experts_of(parent: Model) -> Fitted:
    card = parent.card
    return Fitted(
        graph=parent.path / EXPERTS,
        parameters=card.parameters,
        flops_per_view=card.flops_per_view,
        experts=card.experts,
        category_sizes=tuple(card.category_sizes),
        steps=0,
        data_wait_share=0.0,
        categories=None,
    )
