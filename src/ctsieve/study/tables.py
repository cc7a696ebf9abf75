"""A study's numbers. The report shows the same rows that the CSV files hold."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np

from ctsieve.core.dataset import Case
from ctsieve.core.scan import Floats
from ctsieve.evaluation.comparison import ROTH_FP_RATE, paired
from ctsieve.evaluation.froc import FP_RATES, patient_sensitivity_at, sensitivity_at
from ctsieve.evaluation.roc import marks_auc
from ctsieve.evaluation.summary import BAND_RATES, Evaluation
from ctsieve.io.scan_lists import CUT_FROM
from ctsieve.study.results import Outcome, Study

Row = dict[str, Any]


def tables_of(study: Study) -> dict[str, list[Row]]:
    """Each table's rows by its name. All rows of a table have the same keys."""
    makers = {
        "summary": _summary,
        "sensitivity": _sensitivity,
        "comparisons": _comparisons,
        "tier_one": _tier_one,
        "training": _training,
        "views": _views,
        "settings": _settings,
        "groups": _groups,
        "sizes": _sizes,
        "models": _models,
        "folds": _folds,
        "categories": _categories,
        "froc": _froc,
        "scans": _scans,
    }
    # A column must not say `per_scan` of a rate that is not.
    per = "per_" + study.unit.replace("-", "_")
    return {
        name: [{key.replace("per_scan", per): row[key] for key in row} for row in maker(study)]
        for name, maker in makers.items()
    }


def held_out_curves(study: Study) -> dict[str, Evaluation]:
    """The held-out evaluation of each arm, and of each tier one that ranks its candidates."""
    curves = {outcome.arm.name: outcome.test for outcome in study.outcomes}
    return curves | {one.name: one.evaluation for one in study.tier_ones if one.evaluation}


def _cpm(result: Evaluation) -> Row:
    return dict(
        zip(("cpm", "cpm_lower", "cpm_upper"), (result.cpm, *result.cpm_interval), strict=True)
    )


def _at_three(result: Evaluation) -> Row:
    return {"sensitivity_at_3_per_scan": result.sensitivity_at(ROTH_FP_RATE)}


def _by_rate(values: tuple[float, ...]) -> Row:
    return {f"at_{rate:g}": value for rate, value in zip(FP_RATES, values, strict=True)}


def _summary(study: Study) -> Iterator[Row]:
    def row(name: str, result: Evaluation, auc: float, outcome: Outcome) -> Row:
        return {
            "recipe": name,
            **_cpm(result),
            "auc": auc,
            **_at_three(result),
            "sensitivity_at_3_per_patient": result.sensitivity_at(ROTH_FP_RATE, per="patient"),
            "patients_found_at_3_per_scan": patient_sensitivity_at(result.matches, [ROTH_FP_RATE])[
                0
            ],
            "ceiling": outcome.candidates.reached.mean(),
        }

    for outcome in study.outcomes:
        yield row(outcome.arm.name, outcome.test, marks_auc(outcome.candidates), outcome)
    for one, outcomes in study.tier_ones.items():
        if one.evaluation:
            yield row(one.name, one.evaluation, one.auc, outcomes[0])


def _sensitivity(study: Study) -> Iterator[Row]:
    for name, result in held_out_curves(study).items():
        yield {"recipe": name, **_by_rate(result.sensitivity), "cpm": result.cpm}


def _comparisons(study: Study) -> Iterator[Row]:
    curves = held_out_curves(study)
    pairs = [(o.arm.name, o.tier_one.name) for o in study.outcomes if o.tier_one.evaluation]
    for a, b in (*pairs, *combinations([o.arm.name for o in study.outcomes], 2)):
        result = paired(curves[a], curves[b])
        yield {
            "a": a,
            "b": b,
            "cpm_difference": result.cpm_difference,
            "lower": result.cpm_difference_interval[0],
            "upper": result.cpm_difference_interval[1],
            "p_value": result.p_value,
            "found_a": result.found_a,
            "found_b": result.found_b,
            "fisher_p_value": result.fisher_p_value,
        }


def _tier_one(study: Study) -> Iterator[Row]:
    for one, outcomes in study.tier_ones.items():
        matches = outcomes[0].candidates
        yield {
            "tier_one": one.name,
            "candidates_per_scan": one.candidates_per_scan,
            "lesions": len(matches.lesions),
            "reached": int(matches.reached.sum()),
            "ceiling": matches.reached.mean(),
            "recipes": "; ".join(outcome.arm.name for outcome in outcomes),
        }


def _training(study: Study) -> Iterator[Row]:
    for outcome in study.outcomes:
        for side, result in (("training", outcome.training), ("test", outcome.test)):
            if result:
                scans = len(result.matches.reference.patients)
                names = {"recipe": outcome.arm.name, "side": side, "scans": scans}
                yield names | _cpm(result) | _at_three(result)


def _views(study: Study) -> Iterator[Row]:
    for outcome in study.outcomes:
        for count, result in outcome.by_views.items():
            yield {"recipe": outcome.arm.name, "views": count} | _cpm(result) | _at_three(result)


def _settings(study: Study) -> Iterator[Row]:
    """K and each varied field. A series joins the arms that differ in nothing else."""
    for field in dict.fromkeys(("experts", *study.varied)):
        series: dict[str, str] = {}
        for outcome in study.outcomes:
            arm, value = outcome.arm, getattr(outcome.arm.recipe, field)
            others = arm.recipe.model_dump(exclude={field, "name", "description"})
            name = series.setdefault(repr((others, arm.separate)), arm.name_without(field))
            setting = {"field": field, "value": value, "series": name, "recipe": arm.name}
            trained = sorted({fold.card.experts for fold in outcome.folds})
            setting["experts_trained"] = " or ".join(map(str, trained))
            yield setting | _cpm(outcome.test) | _at_three(outcome.test)


def _groups(study: Study) -> Iterator[Row]:
    rows = [(g, o.arm, result) for o in study.outcomes for g, result in o.by_group.items()]
    joint = {(group, arm.recipe): result for group, arm, result in rows if not arm.separate}
    for group, arm, result in sorted(rows, key=lambda row: row[0]):
        other = joint.get((group, arm.recipe)) if arm.separate else None
        test = paired(result, other) if other else None
        yield {
            "group": group,
            "recipe": arm.name,
            "lesions": len(result.matches.lesions),
            **_cpm(result),
            **_at_three(result),
            "minus_joint": test and test.cpm_difference,
            "p_value": test and test.p_value,
        }


def _sizes(study: Study) -> Iterator[Row]:
    for outcome in study.outcomes:
        for band in outcome.test.by_size:
            names = {"recipe": outcome.arm.name, "diameter": band.name, "lesions": band.lesions}
            yield names | _by_rate(band.sensitivity) | {"cpm": band.cpm}


def _models(study: Study) -> Iterator[Row]:
    """The folds' models can differ in their number of experts, so this is the median one."""
    for outcome in study.outcomes:
        cards = sorted((fold.card for fold in outcome.folds), key=lambda card: card.experts)
        card, recipe = cards[len(cards) // 2], outcome.arm.recipe
        yield {
            "recipe": outcome.arm.name,
            "layout": recipe.layout,
            "views": recipe.view_count,
            "experts": card.experts,
            "parameters": card.parameters,
            "flops_per_view": card.flops_per_view,
            "flops_per_candidate": card.flops_per_view * recipe.view_count,
        }


def _folds(study: Study) -> Iterator[Row]:
    for outcome in study.outcomes:
        for fold in outcome.folds:
            yield {
                "recipe": outcome.arm.name,
                "fold": fold.fit.training_set.name,
                "training_scans": fold.card.trained_on.scans + fold.card.trained_on.sub_volumes,
                "training_lesions": fold.card.trained_on.lesions,
                "crops": fold.card.trained_on.crops,
                "experts": fold.card.experts,
                "steps": int(fold.card.training["expert_steps"]),
                "test_scans": len(fold.fit.training_set.fold.scored),
                "test_lesions": len(fold.candidates.lesions),
                "true_candidates": len(fold.candidates.hit_scores),
                "false_candidates": len(fold.candidates.false_scores),
                "cpm": fold.evaluation.cpm if fold.evaluation else np.nan,
                "model": fold.fit.model.relative_to(study.folder).as_posix(),
            }


def _categories(study: Study) -> Iterator[Row]:
    for outcome in study.outcomes:
        for fold in outcome.folds:
            names = {"recipe": outcome.arm.name, "fold": fold.fit.training_set.name}
            for column, size in enumerate(fold.card.category_sizes):
                alone = fold.judged_by(fold.by_expert[:, column])
                yield names | {
                    "category": column + 1,
                    "false_candidates": size,
                    "auc_alone": marks_auc(alone),
                    "true_accepted": _accepted(alone.hit_scores),
                    "false_accepted": _accepted(alone.false_scores),
                }


def _accepted(probabilities: Floats) -> float:
    return float((probabilities > 0.5).mean()) if len(probabilities) else np.nan


def _froc(study: Study) -> Iterator[Row]:
    curves = [(name, "test", result) for name, result in held_out_curves(study).items()]
    for outcome in study.outcomes:
        name = outcome.arm.name
        curves += [(name, "training", outcome.training)] if outcome.training else []
        curves += [(name, f"test, {n} views", result) for n, result in outcome.by_views.items()]
        curves += [(name, f"test, group {g}", result) for g, result in outcome.by_group.items()]
    keys = ("fp_per_scan", "sensitivity", "lower", "upper")
    for name, curve, result in curves:
        points = [BAND_RATES, sensitivity_at(result.matches, BAND_RATES), *result.band]
        for point in np.transpose(points).tolist():
            yield {"recipe": name, "curve": curve, **dict(zip(keys, point, strict=True))}


def _scans(study: Study) -> Iterator[Row]:
    has_sub_volumes = any(case.sub_volume for case in study.plan.design.scored)
    for fold in study.plan.design.folds:
        for case in fold.scored:
            yield {
                "seriesuid": case.id,
                "patient_id": case.patient_id,
                "fold": fold.name,
                "group": case.group,
                "annotated": "fully" if case.fully_annotated else "partly",
            } | ({CUT_FROM: _origin(case)} if has_sub_volumes else {})


def _origin(case: Case) -> str:
    """Only this cell marks a sub-volume. Without a scan, its patient stands in, as in counting."""
    return (case.cut_from or case.patient_id) if case.sub_volume else ""
