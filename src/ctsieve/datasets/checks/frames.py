"""Judge the frame of a data set's lesions: read them in every usual way, and see which fits."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.dataset import Case
from ctsieve.core.errors import InputError
from ctsieve.core.scan import Floats, Scan
from ctsieve.datasets.checks import standing_out
from ctsieve.datasets.checks.problems import Problem
from ctsieve.geometry.frames import CoordinateFrame, frame_named, readings, usual_frames
from ctsieve.io.scans import as_scan

LESIONS_PER_SCAN = 8
MOST_SCANS, MOST_SUB_VOLUMES = 12, 40  # that are read before training
# All of these are log odds.
ODDNESS_COST = 1.0  # of each slip that a reading assumes
LEAD = 7.5  # of another reading over the given one
LIKELY, SURE = 4.5, 8.0  # of that reading itself, for a warning and for an error
ALONE_MARGIN = 6.0
SETTLED = 12.0  # the given reading's lead, at which no more scans are read
# Readings this close in every scan land on the same lesions, and only the centres tell them apart.
NEAR_VOXELS = 2.5
CENTRED_LESIONS, CENTRED_P = 4, 0.005


@dataclass(frozen=True, eq=False)
class FrameFit:
    """One scan's lesions under every reading. Row 0 is the given one, then `usual_frames()`.

    `evidence` is (readings, lesions). `voxels` adds an axis for where each reading lands in the
    scan's array, and `centres` for the middle of what stands out there, or NaN.
    """

    given: CoordinateFrame
    meanings: tuple[str, ...]
    evidence: Floats
    voxels: Floats
    centres: Floats


@dataclass(frozen=True)
class BetterFrame:
    """A reading that fits better than the given one."""

    frame: CoordinateFrame
    problem: Problem


def fit_of(case: Case, scan: Scan) -> FrameFit:
    lesions = case.lesions.take(np.argsort(-case.lesions.diameters_mm)[:LESIONS_PER_SCAN])
    given = frame_named(case.frame or "lps")
    others = readings(given.written(lesions.centres_mm, scan), scan)
    nowhere = np.full_like(lesions.centres_mm, 1e9)
    points_mm = np.stack([lesions.centres_mm, *(others.get(f, nowhere) for f in usual_frames())])
    evidence, centres_mm = np.empty(points_mm.shape[:2]), np.full(points_mm.shape, np.nan)
    voxels = scan.to_index(points_mm)
    for n, diameter_mm in enumerate(lesions.diameters_mm):
        evidence[:, n] = standing_out.evidence(scan, points_mm[:, n], diameter_mm)
        for row in np.argsort(-evidence[:, n], kind="stable")[: (evidence[:, n] > 0).sum()]:
            if np.isnan(centres_mm[row, n, 0]):
                near = np.linalg.norm(voxels[:, n] - voxels[row, n], axis=1) <= NEAR_VOXELS
                centre_mm = standing_out.centroid_mm(scan, points_mm[row, n], diameter_mm)
                centres_mm[near & np.isnan(centres_mm[:, n, 0]), n] = centre_mm
    meanings = tuple(frame.meaning(scan) for frame in (given, *usual_frames()))
    return FrameFit(given, meanings, evidence, voxels, scan.to_index(centres_mm))


def sampled_fits(cases: Iterable[Case]) -> list[FrameFit]:
    """Fits of as few scans as settle the frame, those with the most lesions first."""
    marked = sorted((c for c in cases if len(c.lesions)), key=lambda c: -len(c.lesions))
    fits: list[FrameFit] = []
    for case in _within_limits(marked):
        try:
            scan = as_scan(case.source)
        except InputError:
            continue  # whatever needs this scan will say what is wrong with it
        fits.append(fit_of(case, scan))
        scores = _scores(fits)
        peers = _peers(fits, 0)
        # Where a reading lies one voxel off the given one, it takes many lesions to tell.
        rivals = any(_shift(fits, 0, row) > 0.1 for row in peers)
        if scores[0] - np.delete(scores, peers).max() >= SETTLED and not rivals:
            break
    return fits


def judge(
    fits: Sequence[FrameFit], *, fixed: bool = False, alone: bool = False
) -> BetterFrame | None:
    """The reading that fits clearly better than the given one, if there is one.

    `fixed` says that the layout allows no other frame. A scan that is judged `alone` is one of
    many chances for an accident, so it needs more evidence.
    """
    if not fits:
        return None
    scores, evidence = _scores(fits), np.hstack([fit.evidence for fit in fits])
    leader = int(scores.argmax())
    best, *others = peers = _peers(fits, leader)
    for row in others:
        best = row if _better_centred(fits, row, best) else best
    if best == 0 or (alone and 0 in peers):
        return None
    frames, given = (fits[0].given, *usual_frames()), fits[0].meanings[0]
    if 0 in peers:
        fact, is_error = (
            f"read as {given}, the marks lie off their lesions' centres, all one way",
            True,
        )
    else:
        impossible = (evidence[0] <= standing_out.IN_AIR).mean() >= 0.5
        margin = ALONE_MARGIN if alone else 0.0
        if scores[leader] - scores[0] < LEAD or scores[leader] < LIKELY + margin * (not impossible):
            return None
        is_error = bool(impossible or scores[leader] >= SURE + margin)
        marked = (evidence > 0).sum(axis=1)
        fact = (
            f"read as {given}, {marked[0]} of {evidence.shape[1]} marks lie on something that "
            f"stands out, against {marked[best]} in another frame"
        )
    remedy = (
        "This layout fixes its frame, so make its images and annotations again."
        if fixed
        else f"To read them so, pass --coordinates {frames[best].name}."
    )
    text = f"{fact}. The points fit as {fits[0].meanings[best]}. {remedy}"
    return BetterFrame(frames[best], Problem(text, is_error))


def dataset_verdict(
    cases: Sequence[Case], fits: Sequence[FrameFit] | None = None
) -> BetterFrame | None:
    """The judgement on all cases at once. Without their `fits`, a few scans are read."""
    fixed = not all(case.frame for case in cases)
    return judge(sampled_fits(cases) if fits is None else fits, fixed=fixed)


def _within_limits(cases: Sequence[Case]) -> Iterator[Case]:
    yield from [case for case in cases if case.sub_volume][:MOST_SUB_VOLUMES]
    yield from [case for case in cases if not case.sub_volume][:MOST_SCANS]


def _scores(fits: Sequence[FrameFit]) -> Floats:
    oddness = np.array([0, *(frame.oddness + 0.5 for frame in usual_frames())])
    return np.hstack([fit.evidence for fit in fits]).sum(axis=1) - ODDNESS_COST * oddness


def _peers(fits: Sequence[FrameFit], row: int) -> list[int]:
    """The readings that land where one does, itself included: the given one, then the plainest."""
    apart = np.hstack([np.linalg.norm(fit.voxels - fit.voxels[row], axis=2) for fit in fits])
    rows: NDArray[np.intp] = np.flatnonzero(apart.max(axis=1) <= NEAR_VOXELS)
    return rows.tolist()


def _shift(fits: Sequence[FrameFit], a: int, b: int) -> float:
    """The mean squared distance between two readings, in voxels."""
    return float(
        np.hstack([((fit.voxels[a] - fit.voxels[b]) ** 2).sum(axis=1) for fit in fits]).mean()
    )


def _better_centred(fits: Sequence[FrameFit], row: int, than: int) -> bool:
    """Whether the lesions' middles lie clearly nearer to one reading than to a close other one.

    Indices that were rounded up or down lie half way, and must not count as counted from 1.
    """
    from scipy.special import stdtr

    shares = []
    for fit in fits:
        step = fit.voxels[row] - fit.voxels[than]
        centres = np.where(np.isnan(fit.centres[row]), fit.centres[than], fit.centres[row])
        along = ((centres - fit.voxels[than]) * step).sum(axis=1)
        shares.append(along / (step**2).sum(axis=1).clip(1e-6))
    way = np.hstack(shares)  # 0 at `than`, 1 at `row`
    way = way[~np.isnan(way)].clip(-0.5, 1.5)
    if not len(way) or _shift(fits, row, than) < 0.1:
        return False
    if than and usual_frames()[row - 1].oddness == usual_frames()[than - 1].oddness:
        return bool(way.mean() > 0.5)  # the given reading is wrong, and neither is the plainer
    if len(way) < CENTRED_LESIONS or way.mean() < 0.7:
        return False
    error = max(way.std(ddof=1), 0.1) / np.sqrt(len(way))
    return bool(stdtr(len(way) - 1, (0.25 - way.mean()) / error) < CENTRED_P)
