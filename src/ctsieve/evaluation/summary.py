"""One detector's figures."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from ctsieve.core.data_frames import data_frame
from ctsieve.core.marks import Marks
from ctsieve.evaluation import froc
from ctsieve.evaluation.matching import Floats, Matches
from ctsieve.evaluation.roc import marks_auc
from ctsieve.store.records import FIGURES

if TYPE_CHECKING:
    import pandas

SIZE_EDGES_MM = (6.0, 10.0, 20.0)
# Eight steps per doubling, so that the seven rates of the CPM are among them.
BAND_RATES = 2.0 ** (np.arange(-24, 25) / 8)
_CPM_COLUMNS = slice(None, None, 8)


@dataclass(frozen=True)
class SizeBand:
    """The lesions of one range of diameters, at the thresholds that hold for all lesions."""

    name: str
    lesions: int
    reached: int
    sensitivity: tuple[float, ...]
    cpm: float


@dataclass(frozen=True)
class FlaggedFigures:
    """The detector at its own threshold. Without a fully annotated scan, `fp_per_scan` is NaN."""

    found: int
    sensitivity: float
    sensitivity_interval: tuple[float, float]
    fp_per_scan: float


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """A FROC analysis. Each tuple of floats has one value per entry of `fp_rates`.

    `resampled` holds the sensitivity at `BAND_RATES` in each resample of the patients. Without
    resamples, intervals are NaN. `notes` say what a reader of the figures should know.
    `flagged` is there if the marks say which of them were flagged. Sub-volumes alone have no
    false-positive rate, so all that depends on one is NaN.
    """

    matches: Matches
    resampled: Floats
    notes: tuple[str, ...] = ()
    flagged: FlaggedFigures | None = None
    seen_in_training: int = 0

    def __repr__(self) -> str:
        matches = self.matches
        cpm = f"CPM {estimate(self.cpm, self.cpm_interval)}" if self.has_curve else "no CPM"
        scope = f"lesions {len(matches.lesions):,}, scans {len(matches.reference.patients):,}"
        return "\n  ".join([f"<Evaluation: {cpm}; {scope}>", *self.notes])

    def to_pandas(self) -> pandas.DataFrame:
        """A row for each of the seven rates. This needs pandas."""
        names = ("sensitivity", "sensitivity_lower", "sensitivity_upper", "patient_sensitivity")
        rates = {"fp_per_scan": self.fp_rates, "threshold": self.thresholds}
        return data_frame(rates | {name: getattr(self, name) for name in names})

    @property
    def has_curve(self) -> bool:
        return bool(self.matches.reference.fully_annotated.any())

    @property
    def thresholds(self) -> tuple[float, ...]:
        """Marks with at least this score stay within each rate. It is NaN where none does."""
        return tuple(froc.thresholds_at(self.matches, self.fp_rates).tolist())

    @property
    def fp_rates(self) -> tuple[float, ...]:
        return froc.FP_RATES

    @property
    def sensitivity(self) -> tuple[float, ...]:
        return tuple(froc.sensitivity_at(self.matches, self.fp_rates).tolist())

    @property
    def band(self) -> Floats:
        """The lower and upper 95% limit of the sensitivity at `BAND_RATES`."""
        return froc.interval(self.resampled)

    @property
    def sensitivity_lower(self) -> tuple[float, ...]:
        return tuple(self.band[0, _CPM_COLUMNS].tolist())

    @property
    def sensitivity_upper(self) -> tuple[float, ...]:
        return tuple(self.band[1, _CPM_COLUMNS].tolist())

    @property
    def cpm(self) -> float:
        return float(np.mean(self.sensitivity))

    @property
    def resampled_cpm(self) -> Floats:
        return self.resampled[:, _CPM_COLUMNS].mean(axis=1)

    @property
    def cpm_interval(self) -> tuple[float, float]:
        lower, upper = froc.interval(self.resampled_cpm).tolist()
        return lower, upper

    @property
    def patient_sensitivity(self) -> tuple[float, ...]:
        """Among patients with a lesion, the share in whom at least one is found."""
        return tuple(froc.patient_sensitivity_at(self.matches, self.fp_rates).tolist())

    @property
    def auc(self) -> float:
        return marks_auc(self.matches)

    @property
    def missed(self) -> Marks:
        """The lesions that no counted mark reached, with a `nearest_mark_mm` column."""
        rows = ~self.matches.reached
        lesions = self.matches.lesions.take(rows)
        return Marks.of(
            lesions.scan_ids,
            lesions.centres_mm,
            diameters_mm=lesions.diameters_mm,
            columns={"nearest_mark_mm": self.matches.nearest_mm[rows]},
        )

    @property
    def by_size(self) -> tuple[SizeBand, ...]:
        """A band takes in its lower edge. Bands with no lesion are left out."""
        diameters_mm = self.matches.lesions.diameters_mm
        names = [
            f"under {SIZE_EDGES_MM[0]:g} mm",
            *(f"{low:g} to {high:g} mm" for low, high in pairwise(SIZE_EDGES_MM)),
            f"{SIZE_EDGES_MM[-1]:g} mm and over",
            "unknown",
        ]
        bands = np.where(
            diameters_mm >= 0, np.digitize(diameters_mm, SIZE_EDGES_MM), len(names) - 1
        )
        shares = froc.found_shares(self.matches, self.fp_rates)

        def size_band(band: int) -> SizeBand:
            rows = bands == band
            found = shares[:, rows].mean(axis=1)
            reached = int(self.matches.reached[rows].sum())
            return SizeBand(
                names[band], int(rows.sum()), reached, tuple(found.tolist()), float(found.mean())
            )

        return tuple(map(size_band, np.unique(bands)))

    def sensitivity_at(self, fp_rate: float, per: froc.Unit = "scan") -> float:
        """The sensitivity at any number of false positives per scan or per patient."""
        return float(froc.sensitivity_at(self.matches, [fp_rate], per=per)[0])

    def as_dict(self) -> dict[str, Any]:
        """Everything, ready for JSON. The counts have LUNA16's names, and NaN becomes None."""
        matches, reference, missed = self.matches, self.matches.reference, self.missed
        places = np.column_stack(
            [missed.centres_mm, missed.diameters_mm, missed.columns["nearest_mark_mm"]]
        )
        place_keys = ("seriesuid", "coordX", "coordY", "coordZ", "diameter_mm", "nearest_mark_mm")
        return without_nan(
            {
                "format_version": FIGURES.version,
                "fp_rates": self.fp_rates,
                "sensitivity": self.sensitivity,
                "sensitivity_lower": self.sensitivity_lower,
                "sensitivity_upper": self.sensitivity_upper,
                "thresholds": self.thresholds,
                "flagged": self.flagged and asdict(self.flagged),
                "cpm": self.cpm,
                "cpm_interval": self.cpm_interval,
                "patient_sensitivity": self.patient_sensitivity,
                "auc": self.auc,
                "scans": len(reference.patients),
                "fully_annotated_scans": int(reference.fully_annotated.sum()),
                "sub_volumes": len(reference.sub_volumes & set(reference.patients)),
                "seen_in_training": self.seen_in_training,
                "patients": reference.patient_count,
                "nodules": len(matches.lesions),
                "TP": int(matches.reached.sum()),
                "FP": len(matches.false_scores),
                "FN": len(missed),
                "double_detections": matches.uncounted.double_hits,
                "ignored_on_excluded": matches.uncounted.on_excluded,
                "ignored_on_partly_annotated_scans": matches.uncounted.on_partly_annotated_scans,
                "ignored_on_sub_volumes": matches.uncounted.on_sub_volumes,
                "dropped_on_unlisted_scans": matches.uncounted.on_unlisted_scans,
                "dropped_over_the_cap": matches.uncounted.over_the_cap,
                "hit_radius_mm": reference.hit_radius_mm,
                "resamples": len(self.resampled),
                "by_size": [asdict(band) for band in self.by_size],
                "missed": [
                    dict(zip(place_keys, [scan, *place], strict=True))
                    for scan, place in zip(missed.scan_ids, places.tolist(), strict=True)
                ],
                "notes": self.notes,
            }
        )


def summarise(
    matches: Matches, *, resamples: int = 1000, seed: int = 0, notes: tuple[str, ...] = ()
) -> Evaluation:
    """The figures of matches that have at least one lesion."""
    resamples *= bool(matches.reference.fully_annotated.any())
    resampled = froc.resampled_sensitivity(matches, BAND_RATES, resamples, seed)
    return Evaluation(matches, resampled, notes)


def flagged_figures(matches: Matches, resamples: int, seed: int) -> FlaggedFigures:
    """The figures of matches that were made from the flagged marks alone."""
    lower, upper = froc.interval(froc.resampled_reach(matches, resamples, seed)).tolist()
    scans = int(matches.reference.fully_annotated.sum())
    fp_per_scan = len(matches.false_scores) / scans if scans else math.nan
    reached = matches.reached
    # Where all are found, so they are in every resample. Counting lesions gives a wider limit.
    certain = ((1 - froc.CONFIDENCE) / 2) ** (1 / len(reached))
    lower, upper = float(np.minimum(lower, certain)), float(np.maximum(upper, 1 - certain))
    return FlaggedFigures(int(reached.sum()), float(reached.mean()), (lower, upper), fp_per_scan)


def estimate(value: float, interval: tuple[float, float], form: str = ".3f") -> str:
    """A figure with its interval, if it has one."""
    if math.isnan(interval[0]):
        return f"{value:{form}}"
    return f"{value:{form}} (95% interval {interval[0]:{form}} to {interval[1]:{form}})"


def without_nan(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_nan(item) for item in value]
    return None if isinstance(value, float) and math.isnan(value) else value
