"""How much weight a detector's own scores get beside the model's, and whether that was a gain."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.findings import INCOMING
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Floats
from ctsieve.evaluation.comparison import paired
from ctsieve.evaluation.froc import FP_RATES, sensitivity_at
from ctsieve.evaluation.summary import estimate, summarise
from ctsieve.model.fusion import USUAL_SHARE, FittedFusion, Fusion, terms
from ctsieve.recipe import Recipe
from ctsieve.training.data.labels import FALSE, TRUE, label_marks
from ctsieve.training.held_out import HeldOut, held_out_matches
from ctsieve.training.logistic import fit_logistic

SHARES = (0.0, 0.05, 0.1, USUAL_SHARE, 0.35, 0.5, 0.75, 1.0)  # the model's part of the evidence
CLEARLY_NATS = 3.0  # about what chance gives once in a hundred times
LEAST_LESIONS, ENOUGH_LESIONS = 3, 30  # to fit anything, and to trust a fit over an earlier rule
CLEAR_GAIN, CLEAR_LOSS = 0.15, 0.05  # in CPM, with fewer lesions than that
LESIONS_TO_TELL, PATIENTS_TO_TELL = 10, 6  # with fewer patients, no p-value can be below 0.05
SIGNIFICANT = 0.05


@dataclass(frozen=True, eq=False)
class _Sample:
    """The labelled marks that have an incoming score. A lesion counts once, however many hit it."""

    terms: Floats
    is_lesion: NDArray[np.bool_]
    weights: Floats

    def fit(self, share: float, sign: float = 1.0) -> tuple[FittedFusion, float]:
        mix = np.array([share, sign * (1 - share)])
        evidence = np.column_stack([self.terms @ mix, np.ones(len(self.terms))])
        # A slope above zero keeps the order, and its prior keeps it finite if nothing overlaps.
        (slope, intercept), loss = fit_logistic(
            evidence, self.is_lesion, self.weights, (1, -3), (0.1, 0.02), [(0.05, 30), (None, None)]
        )
        ours, theirs = (slope * mix).round(6).tolist()
        return FittedFusion(model_weight=ours, incoming_weight=theirs, intercept=intercept), loss

    @property
    def loss_without_evidence(self) -> float:
        return replace(self, terms=0 * self.terms).fit(0.0)[1]


def has_incoming(held_out: Sequence[HeldOut]) -> bool:
    return any(np.isfinite(each.marks.columns.get(INCOMING, np.nan)).any() for each in held_out)


def fit_fusion(
    held_out: Sequence[HeldOut], recipe: Recipe, *, earlier: Fusion | None, unseen: bool
) -> Fusion | None:
    """From marks with the model's own probability, which counts only if the patients are `unseen`.

    New networks start with no weight. Inherited ones come with an `earlier` fusion, and start with
    the usual share. Only clear evidence changes a share, and it then falls until the CPM is no
    lower than that of the incoming scores. A fit to few lesions is unsteady, so `earlier` then
    stays unless it is clearly worse. None if there is nothing to fit.
    """
    usable = [each for each in held_out if each.scan.case.fully_annotated]
    if not has_incoming(usable):
        return None
    sample = _sample(usable, recipe)
    lesions = sample.weights[sample.is_lesion].sum()
    if earlier and (round(lesions) < LEAST_LESIONS or sample.is_lesion.all()):
        return None
    sign = -1.0 if sample.fit(0.0, -1.0)[1] < sample.fit(0.0)[1] - CLEARLY_NATS else 1.0
    fits = {share: sample.fit(share, sign) for share in SHARES}
    if not unseen:
        return fits[0.0][0]
    useful = fits[1.0][1] < sample.loss_without_evidence - CLEARLY_NATS
    chosen = USUAL_SHARE if earlier and useful else 0.0
    best = min(fits, key=lambda share: fits[share][1])
    if fits[best][1] < fits[chosen][1] - CLEARLY_NATS:
        chosen = best

    def cpm(fusion: Fusion) -> float:
        return _cpm([each.fused(fusion) for each in usable], recipe)

    least = cpm(fits[0.0][0])
    fitted = next(fits[s][0] for s in SHARES[::-1] if s <= chosen and not cpm(fits[s][0]) < least)
    if earlier and useful and lesions < ENOUGH_LESIONS:
        needed = max(least - CLEAR_LOSS, cpm(fitted) - CLEAR_GAIN)
        return fitted if cpm(earlier) < needed else earlier
    return fitted


def _sample(held_out: Sequence[HeldOut], recipe: Recipe) -> _Sample:
    parts = []
    for each in held_out:
        case, marks = each.scan.case, each.marks
        labels = label_marks(marks, case, recipe)
        weights = marks.columns["weight"] * np.isin(labels, (TRUE, FALSE))
        if len(case.lesions):
            weights[labels == TRUE] *= min(1, len(case.lesions) / max(1, (labels == TRUE).sum()))
        columns = {INCOMING: marks.columns[INCOMING], "weight": weights, "hit": labels == TRUE}
        parts.append(replace(marks, columns=columns))
    marks = Marks.concatenate(parts)
    marks = marks.take((marks.columns["weight"] > 0) & np.isfinite(marks.columns[INCOMING]))
    evidence = terms(marks.probabilities, marks.columns[INCOMING])
    return _Sample(evidence, marks.columns["hit"], marks.columns["weight"])


def _cpm(held_out: Sequence[HeldOut], recipe: Recipe) -> float:
    matches = held_out_matches(held_out, recipe)
    return float(sensitivity_at(matches, FP_RATES).mean()) if len(matches.lesions) else np.nan


def compared_with_incoming(
    scored: Sequence[HeldOut], recipe: Recipe, fusion: Fusion | None
) -> tuple[dict[str, float], str]:
    """Figures, and a verdict in plain words. `scored` holds each candidate's final probability."""
    before = [
        each.rescored(np.nan_to_num(each.marks.columns[INCOMING], nan=-1e9)) for each in scored
    ]
    ours, theirs = (held_out_matches(side, recipe) for side in (scored, before))
    lesions, patients = len(ours.lesions), ours.reference.patient_count
    if not lesions or not ours.reference.fully_annotated.any():
        return {}, too_little_data("no whole scan with a lesion was held out")
    comparison = paired(summarise(ours), summarise(theirs))
    gain, (lower, upper) = comparison.cpm_difference, comparison.cpm_difference_interval
    scope = f"{lesions} lesion(s) of {patients} patient(s)"
    change = (
        f"the CPM went from {comparison.b.cpm:.3f} to {comparison.a.cpm:.3f}, a change of "
        f"{estimate(gain, (lower, upper), '+.3f')}"
    )
    if isinstance(fusion, FittedFusion) and not fusion.model_weight and fusion.incoming_weight > 0:
        verdict = (
            f"No gain over your detector's scores on {scope}: tier two gets no weight, and "
            f"`score` keeps your order. Its CPM is {comparison.b.cpm:.3f}."
        )
        if lesions < LESIONS_TO_TELL or patients < PATIENTS_TO_TELL:
            verdict += " That is too little data to tell whether more would help."
    elif lesions < LESIONS_TO_TELL or patients < PATIENTS_TO_TELL:
        verdict = too_little_data(f"on only {scope}, {change}")
    elif gain > 0 and comparison.p_value < SIGNIFICANT:
        verdict = f"A gain over your detector's scores: on {scope}, {change}."
    else:
        verdict = f"No clear gain over your detector's scores: on {scope}, {change}."
    figures = {
        "incoming_cpm": comparison.b.cpm,
        "fused_cpm": comparison.a.cpm,
        "gain": gain,
        "gain_lower": lower,
        "gain_upper": upper,
    }
    return {name: round(value, 4) for name, value in figures.items()}, verdict


def too_little_data(reason: str) -> str:
    return f"Too little data to tell whether this model improves your detector's scores: {reason}."
