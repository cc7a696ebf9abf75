"""Evaluations and comparisons as text for a terminal."""

import math
from collections.abc import Iterable
from decimal import MAX_PREC, ROUND_FLOOR, Decimal, localcontext

from ctsieve.evaluation import Comparison, Evaluation
from ctsieve.evaluation.matching import Floats
from ctsieve.evaluation.summary import estimate

MISSED_SHOWN = 10
WIDTH = 9


def evaluation_text(result: Evaluation) -> str:
    matches, uncounted = result.matches, result.matches.uncounted
    lines = [*(_curve(result) if result.has_curve else _without_curve(result)), "", _scope(result)]
    if flagged := result.flagged:
        rate = (
            f", at {flagged.fp_per_scan:.2f} false positives per scan" if result.has_curve else ""
        )
        lines.append(
            f"Flagged {flagged.found:,} of {len(matches.lesions):,} lesions: "
            f"{estimate(flagged.sensitivity, flagged.sensitivity_interval)}{rate}."
        )
    false = f", with {len(matches.false_scores):,} false positives"
    lines.append(
        f"Reached {matches.reached.sum():,} of {len(matches.lesions):,} lesions"
        f"{false if result.has_curve else ' at any score, however low'}."
        + ("" if math.isnan(result.auc) else f" ROC AUC of the marks: {result.auc:.3f}.")
    )
    lines.append(
        f"Marks that count as nothing: {uncounted.double_hits:,} second hits, "
        f"{uncounted.on_excluded:,} on excluded findings, "
        + (
            f"{uncounted.on_sub_volumes:,} elsewhere in sub-volumes, "
            * bool(uncounted.on_sub_volumes)
        )
        + f"{uncounted.on_partly_annotated_scans:,} on partly annotated scans."
    )
    lines.append(
        f"Marks dropped: {uncounted.on_unlisted_scans:,} on unlisted scans, "
        f"{uncounted.over_the_cap:,} over the cap of 100 per scan."
    )
    return "\n".join(lines + _missed(result))


def comparison_text(result: Comparison, name_a: str, name_b: str) -> str:
    a, b = result.a, result.b
    difference = estimate(result.cpm_difference, result.cpm_difference_interval, "+.3f")
    return "\n".join(
        [
            f"A      CPM {estimate(a.cpm, a.cpm_interval)}  {name_a}{_caveat(a)}",
            f"B      CPM {estimate(b.cpm, b.cpm_interval)}  {name_b}{_caveat(b)}",
            f"A - B  CPM {difference}"
            + ("" if math.isnan(result.p_value) else f", p = {result.p_value:.2g}"),
            "",
            _rates_row(a),
            _row("Sensitivity of A", a.sensitivity),
            _row("Sensitivity of B", b.sensitivity),
            "",
            f"At {result.fp_rate:g} false positives per scan A finds {result.found_a:,} and B "
            f"{result.found_b:,} of {len(a.matches.lesions):,} lesions. "
            f"Fisher's exact test: p = {result.fisher_p_value:.2g}.",
            _scope(a),
        ]
    )


def _curve(result: Evaluation) -> list[str]:
    lines = [f"CPM {estimate(result.cpm, result.cpm_interval)}{_caveat(result)}", ""]
    lines += [_rates_row(result), _row("Sensitivity", result.sensitivity)]
    if len(result.resampled):
        lines.append(_row("  lower 95% limit", result.sensitivity_lower))
        lines.append(_row("  upper 95% limit", result.sensitivity_upper))
    lines += [_row(f"  {b.name} (n={b.lesions})", b.sensitivity) for b in result.by_size]
    lines.append(_row("Patients with a lesion found", result.patient_sensitivity))
    thresholds = [_threshold(value, result.matches.false_scores) for value in result.thresholds]
    return [*lines, f"{'Threshold':<29}" + "".join(f" {text:>{WIDTH - 1}}" for text in thresholds)]


def _without_curve(result: Evaluation) -> list[str]:
    return [f"No CPM: sub-volumes have no rate of false positives per scan{_caveat(result)}."]


def _caveat(result: Evaluation) -> str:
    return ", on scans that the model was trained on" if result.seen_in_training else ""


def _threshold(value: float, false_scores: Floats) -> str:
    """Rounded down, with as many decimals as keep the next false positive out."""
    if math.isnan(value):
        return "-"
    below = false_scores[false_scores < value].max(initial=-math.inf)
    exact = Decimal(repr(value))
    with localcontext(prec=MAX_PREC):
        rounded = (exact.quantize(Decimal(f"1e-{n}"), ROUND_FLOOR) for n in range(3, 17))
        return str(next((text for text in rounded if float(text) > below), exact))


def _row(name: str, values: Iterable[float], form: str = ".3f") -> str:
    return f"{name:<29}" + "".join(f"{value:{WIDTH}{form}}" for value in values)


def _rates_row(result: Evaluation) -> str:
    return _row("False positives per scan", result.fp_rates, "g")


def _scope(result: Evaluation) -> str:
    reference = result.matches.reference
    radius_mm = reference.hit_radius_mm
    rule = "inside the lesion's radius" if radius_mm is None else f"within {radius_mm:g} mm"
    parts = len(reference.sub_volumes & set(reference.patients))
    return (
        f"Sub-volumes: {parts:,}. "
        * bool(parts)
        + f"Scans: {len(reference.patients) - parts:,} ({reference.fully_annotated.sum():,} fully "
        f"annotated). Patients: {reference.patient_count:,}. A hit lies {rule}."
    )


def _missed(result: Evaluation) -> list[str]:
    missed = result.missed
    if not len(missed):
        return []
    lines = ["", "Lesions that no mark reached (mm):"]
    lines.append("".join(f"{n:>9}" for n in ("x", "y", "z", "diameter", "nearest")) + "  scan")
    for row in range(min(len(missed), MISSED_SHOWN)):
        sizes = missed.diameters_mm[row], missed.columns["nearest_mark_mm"][row]
        cells = ("-" if math.isnan(v) else f"{v:.1f}" for v in (*missed.centres_mm[row], *sizes))
        lines.append("".join(f"{cell:>9}" for cell in cells) + f"  {missed.scan_ids[row]}")
    if len(missed) > MISSED_SHOWN:
        lines.append(f"and {len(missed) - MISSED_SHOWN:,} more; --json lists them all.")
    return lines
