"""Evaluations and comparisons as text for a terminal."""

import math
from collections.abc import Iterable

from ctsieve.evaluation import Comparison, Evaluation

MISSED_SHOWN = 10


def evaluation_text(result: Evaluation) -> str:
    matches, uncounted = result.matches, result.matches.uncounted
    lines = [f"CPM {estimate(result.cpm, result.cpm_interval)}", "", _rates_row(result)]
    lines.append(_row("Sensitivity", result.sensitivity))
    if len(result.resampled):
        lines.append(_row("  lower 95% limit", result.sensitivity_lower))
        lines.append(_row("  upper 95% limit", result.sensitivity_upper))
    lines += [_row(f"  {b.name} (n={b.lesions})", b.sensitivity) for b in result.by_size]
    lines += [_row("Patients with a lesion found", result.patient_sensitivity), "", _scope(result)]
    lines.append(
        f"Reached {matches.reached.sum():,} of {len(matches.lesions):,} lesions, with "
        f"{len(matches.false_scores):,} false positives."
        + ("" if math.isnan(result.auc) else f" ROC AUC of the marks: {result.auc:.3f}.")
    )
    lines.append(
        f"Marks that count as nothing: {uncounted.double_hits:,} second hits, "
        f"{uncounted.on_excluded:,} on excluded findings, "
        f"{uncounted.on_partly_annotated_scans:,} on partly annotated scans."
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
            f"A      CPM {estimate(a.cpm, a.cpm_interval)}  {name_a}",
            f"B      CPM {estimate(b.cpm, b.cpm_interval)}  {name_b}",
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


def estimate(value: float, interval: tuple[float, float], form: str = ".3f") -> str:
    if math.isnan(interval[0]):
        return f"{value:{form}}"
    return f"{value:{form}} (95% interval {interval[0]:{form}} to {interval[1]:{form}})"


def _row(name: str, values: Iterable[float], form: str = "7.3f") -> str:
    return f"{name:<29}" + "".join(f"{value:{form}}" for value in values)


def _rates_row(result: Evaluation) -> str:
    return _row("False positives per scan", result.fp_rates, "7g")


def _scope(result: Evaluation) -> str:
    reference = result.matches.reference
    radius_mm = reference.hit_radius_mm
    rule = "inside the lesion's radius" if radius_mm is None else f"within {radius_mm:g} mm"
    return (
        f"Scans: {len(reference.patients):,} ({reference.fully_annotated.sum():,} fully "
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
