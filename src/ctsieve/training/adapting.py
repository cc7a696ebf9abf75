"""Tier two of a training that leaves the networks as they are, and only sets what follows them."""

from __future__ import annotations

from ctsieve.model.card import EXPERTS
from ctsieve.training.budget import Timetable
from ctsieve.training.experts.fit import Fitted
from ctsieve.training.held_out import first_passes
from ctsieve.training.job import TrainingJob, can_host
from ctsieve.training.tier_one import FirstTier
from ctsieve.training.tier_two import SecondTier

ENOUGH_PATIENTS = 10


def unchanged_second_tier(job: TrainingJob, first: FirstTier, timetable: Timetable) -> SecondTier:
    """The parent's experts and, where there are enough to set thresholds, the scans' scores."""
    assert job.parent is not None
    card = job.parent.card
    fitted = Fitted(
        graph=job.parent.path / EXPERTS,
        parameters=card.parameters,
        flops_per_view=card.flops_per_view,
        experts=card.experts,
        category_sizes=tuple(card.category_sizes),
        steps=0,
        data_wait_share=0.0,
        categories=None,
    )
    # The parent's thresholds suit its own candidates better than those of a few scans would.
    patients = {case.patient_id for case in job.cases if can_host(case)}
    if not job.has_candidates and len(patients) < ENOUGH_PATIENTS:
        return SecondTier(fitted, [])
    with timetable.stage("calibration, all") as budget:
        return SecondTier(fitted, first_passes(job, first, 0, fitted, budget))
