"""Make and store copies of the training scans, with blended lesions or simulated tumours."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from ctsieve.core.dataset import Case
from ctsieve.core.marks import Marks
from ctsieve.core.scan import MAX_HU, Scan
from ctsieve.geometry.resampling import rescaled
from ctsieve.io.scans import as_scan
from ctsieve.store.arrays import load_marks, save_marks
from ctsieve.store.records import TRAINING
from ctsieve.training.blending.copies import Sites, cut_to_region
from ctsieve.training.blending.donors import Donor, lift
from ctsieve.training.blending.scanners import Scanner
from ctsieve.training.blending.transplant import blended_case, pick_masses, renamed
from ctsieve.training.blending.tumours import TumourSites, grow_tumours
from ctsieve.training.budget import Budget
from ctsieve.training.data.cache import StoredScan, is_stored, open_stored, store_scan
from ctsieve.training.data.labels import with_presumed_negatives, with_rims
from ctsieve.training.data.preparation import counted
from ctsieve.training.job import TrainingJob, can_host

MOST_USES_OF_A_CROP = 40
MOST_TUMOUR_COPIES = 12  # of one chest
MASSES_PER_COPY, NODULES_PER_COPY, CROPS_AMONG_TUMOURS = (3, 7), 10, 8
TUMOUR_VOXEL_MM = (1.25, 1.0, 1.0)  # no finer than this, which makes a copy a third of the work
COARSE_SHARE, COARSE_PIXEL_MM, WINDOWED_SHARE, WINDOW_TOPS_HU = 0.2, 1.5, 0.2, (80, 250)


def store_copies(
    job: TrainingJob, originals: Sequence[StoredScan], folder: Path, budget: Budget
) -> list[StoredScan]:
    """Both kinds of copy of the whole scans. A crop goes only into scans of its own part."""
    recipe = job.recipe
    whole = [scan for scan in originals if not scan.case.sub_volume]
    whole = [s for s in whole if can_host(with_presumed_negatives(s.case, recipe))]
    whole = [scan for scan in whole if scan.region().mask.any()]
    annotated = [scan for scan in whole if scan.case.fully_annotated]
    parts = {job.part_of(crop.patient_id) for crop in job.crops}

    @cache
    def donors(part: int) -> list[Donor]:
        return [lift(crop) for crop in job.crops if job.part_of(crop.patient_id) == part]

    @lru_cache(32)
    def places(host: StoredScan) -> Sites:
        return Sites.of(host.scan(), host.region())

    @lru_cache(32)
    def chest(host: StoredScan) -> tuple[Scan, TumourSites]:
        scan = cut_to_region(host.scan(), places(host).region)
        return rescaled(scan, np.maximum(scan.spacing_mm, TUMOUR_VOXEL_MM)), TumourSites.of(
            places(host)
        )

    def some_donors(host: StoredScan, count: int, rng: np.random.Generator) -> list[Donor]:
        pool = donors(host.part)
        return [pool[row] for row in rng.permutation(len(pool))[:count]]

    def with_crops(host: StoredScan, name: str, rng: np.random.Generator) -> Case:
        masses = rng.integers(5, 11) * (rng.random() < recipe.mass_share)
        return blended_case(
            host.case,
            host.scan(),
            places(host),
            some_donors(host, recipe.lesions_per_copy, rng),
            name=name,
            rng=rng,
            masses=pick_masses(donors(host.part), int(masses), rng),
            scanner=Scanner.random(rng),
        )

    def with_tumours(host: StoredScan, name: str, rng: np.random.Generator) -> Case:
        scan, sites = chest(host)
        scan, masses = replace(scan, hu=scan.hu.copy()), int(rng.integers(*MASSES_PER_COPY))
        taken = Marks.concatenate([host.case.lesions, host.case.excluded])
        return blended_case(
            host.case,
            scan,
            places(host),
            some_donors(host, CROPS_AMONG_TUMOURS, rng),
            name=name,
            rng=rng,
            tumours=grow_tumours(
                scan,
                sites,
                taken,
                rng,
                masses=masses,
                nodules=NODULES_PER_COPY,
                infiltrating_share=recipe.infiltrating_share,
            ),
            scanner=_any_archive(rng),
        )

    enough = max(2, MOST_USES_OF_A_CROP * len(job.crops) // recipe.lesions_per_copy)
    hosts = [host for host in _shuffled(annotated, job.seed) if host.part in parts]
    blends = list(islice(cycle(hosts), min(enough, recipe.blended_copies)))
    count = min(recipe.tumour_copies, MOST_TUMOUR_COPIES * len(whole)) * job.grows_tumours
    tumours = list(islice(cycle(_shuffled(whole, job.seed)), count))
    # The kinds are spread evenly through the list, so that a time limit cuts both alike.
    planned = [(n / len(blends), host, with_crops) for n, host in enumerate(blends)]
    planned += [(n / len(tumours), host, with_tumours) for n, host in enumerate(tumours)]
    planned.sort(key=lambda row: row[0])

    record = folder / "count.json"
    stored = TRAINING.read(record) or {}
    closed = stored.get("limit", 0.0) >= budget.limit_seconds
    planned = planned[: stored["copies"]] if closed else planned
    copies: list[StoredScan] = []
    for number, (_, host, make) in counted("blending", list(enumerate(planned))):
        name, home = f"{host.case.id}-blend-{number}", folder / str(number)
        if not is_stored(home):
            if budget.is_spent and number >= 2 and not closed:
                break
            case = make(host, name, np.random.default_rng([job.seed, number]))
            save_marks(case.lesions, home / "lesions.npz")
            # So many tumours could hide a lung from the search for it.
            region = places(host).region if make is with_tumours else None
            store_scan(as_scan(case.source), home, recipe, region=region)
        lesions = load_marks(home / "lesions.npz", name)
        excluded = Marks.concatenate([renamed(host.case.excluded, name), _lobes(lesions)])
        case = replace(host.case, id=name, lesions=lesions, excluded=excluded)
        copies.append(open_stored(case, home, part=host.part, copy_of=host.case.id))
    if not closed:
        TRAINING.write(record, {"copies": len(copies), "limit": budget.limit_seconds})
    return copies


def _shuffled(scans: Sequence[StoredScan], seed: int) -> list[StoredScan]:
    return [scans[row] for row in np.random.default_rng(seed).permutation(len(scans))]


def _any_archive(rng: np.random.Generator) -> Scanner:
    """Scans of cancer patients also come with large pixels, or cut off at a window's top."""
    scanner = Scanner.random(rng)
    pixel_mm = COARSE_PIXEL_MM if rng.random() < COARSE_SHARE else None
    top_hu = int(rng.integers(*WINDOW_TOPS_HU)) if rng.random() < WINDOWED_SHARE else MAX_HU
    return replace(scanner, pixel_mm=pixel_mm, highest_hu=top_hu, noise_hu=0.6 * scanner.noise_hu)


def _lobes(lesions: Marks) -> Marks:
    """Where a blended lesion is far from round, its outer lobes must not be taught as healthy."""
    spans_mm = 2 * lesions.columns["reach_mm"]
    wide = spans_mm > with_rims(lesions.diameters_mm)
    return replace(lesions, diameters_mm=spans_mm, columns={}).take(wide)
