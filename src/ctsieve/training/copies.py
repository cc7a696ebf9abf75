"""Which copies of the training scans are made, with blended lesions or simulated tumours."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from ctsieve.core.marks import Marks
from ctsieve.datasets.crops import Crop
from ctsieve.store.arrays import load_marks
from ctsieve.store.records import TRAINING
from ctsieve.training.blending.transplant import renamed
from ctsieve.training.budget import Budget
from ctsieve.training.data.cache import LESIONS, StoredScan, is_stored, open_stored
from ctsieve.training.data.copying import Copy, forget_donors, store_copy
from ctsieve.training.data.labels import with_presumed_negatives, with_rims
from ctsieve.training.job import TrainingJob, can_host
from ctsieve.training.workers import counted

MOST_USES_OF_A_CROP = 40
MOST_TUMOUR_COPIES = 12  # of one chest


def copy_counts(job: TrainingJob) -> tuple[int, int]:
    """How many copies get crops, and how many get tumours, if time allows."""
    recipe = job.recipe
    hosts = sum(can_host(with_presumed_negatives(case, recipe)) for case in job.cases)
    enough = max(2, MOST_USES_OF_A_CROP * len(job.crops) // recipe.lesions_per_copy)
    return (
        min(enough, recipe.blended_copies) * job.blends,
        min(recipe.tumour_copies, MOST_TUMOUR_COPIES * hosts) * job.grows_tumours,
    )


def store_copies(
    job: TrainingJob, originals: Sequence[StoredScan], folder: Path, budget: Budget
) -> list[StoredScan]:
    record = folder / "count.json"
    stored = TRAINING.read(record) or {}
    closed = stored.get("limit", 0.0) >= budget.limit_seconds
    planned = _planned(job, originals, folder)[: stored["copies"] if closed else None]
    copies: list[StoredScan] = []
    with closing(job.runner.results(store_copy, planned)) as done:
        for copy in counted("blending", planned):
            if budget.is_spent and len(copies) >= 2 and not (closed or is_stored(copy.folder)):
                break
            next(done)
            copies.append(_opened(copy))
    forget_donors()
    if not closed:
        TRAINING.write(record, {"copies": len(copies), "limit": budget.limit_seconds})
    return copies


def _planned(job: TrainingJob, originals: Sequence[StoredScan], folder: Path) -> list[Copy]:
    """Both kinds of copy of the whole scans. A crop goes only into scans of its own part."""
    whole = [s for s in originals if can_host(with_presumed_negatives(s.case, job.recipe))]
    whole = [scan for scan in whole if scan.region().mask.any()]
    annotated = [scan for scan in whole if scan.case.fully_annotated]
    crops = {
        part: [_with_whole_paths(c) for c in job.crops if job.part_of(c.patient_id) == part]
        for part in job.parts
    }
    hosts = [host for host in _shuffled(annotated, job.seed) if crops[host.part]]
    blend_count, tumour_count = copy_counts(job)
    blends = list(islice(cycle(hosts), blend_count))
    tumours = list(islice(cycle(_shuffled(whole, job.seed)), tumour_count))
    # The kinds are spread evenly through the list, so that a time limit cuts both alike.
    order = [(n / len(blends), host, False) for n, host in enumerate(blends)]
    order += [(n / len(tumours), host, True) for n, host in enumerate(tumours)]
    order.sort(key=lambda row: row[0])
    return [
        Copy(host, crops[host.part], has_tumours, job.recipe, folder, job.seed, number)
        for number, (_, host, has_tumours) in enumerate(order)
    ]


def _with_whole_paths(crop: Crop) -> Crop:
    """A cluster's workers may run in another folder."""
    return replace(crop, image=crop.image.absolute(), mask=crop.mask.absolute())


def _opened(copy: Copy) -> StoredScan:
    host, lesions = copy.host, load_marks(copy.folder / LESIONS, copy.name)
    excluded = Marks.concatenate([renamed(host.case.excluded, copy.name), _lobes(lesions)])
    case = replace(host.case, id=copy.name, lesions=lesions, excluded=excluded)
    return open_stored(case, copy.folder, part=host.part, copy_of=host.case.id)


def _shuffled(scans: Sequence[StoredScan], seed: int) -> list[StoredScan]:
    return [scans[row] for row in np.random.default_rng(seed).permutation(len(scans))]


def _lobes(lesions: Marks) -> Marks:
    """Where a blended lesion is far from round, its outer lobes must not be taught as healthy."""
    spans_mm = 2 * lesions.columns["reach_mm"]
    wide = spans_mm > with_rims(lesions.diameters_mm)
    return replace(lesions, diameters_mm=spans_mm, columns={}).take(wide)
