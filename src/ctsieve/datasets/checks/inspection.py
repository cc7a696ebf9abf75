"""Look a scan, a folder of scans or a data set over from end to end."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from ctsieve.core.dataset import Case, Dataset, ScanSource
from ctsieve.core.errors import InputError
from ctsieve.core.scan import Scan
from ctsieve.datasets.checks.cases import case_problems, header_problems
from ctsieve.datasets.checks.datasets import dataset_problems, leaks, with_several
from ctsieve.datasets.checks.facts import DatasetFacts, ScanFacts, dataset_facts, scan_facts
from ctsieve.datasets.checks.frames import FrameFit, dataset_verdict, fit_of
from ctsieve.datasets.checks.problems import Problem, some
from ctsieve.datasets.checks.sheet import MAX_TILES, lesion_tile, write_sheet
from ctsieve.datasets.layouts import is_dataset, layout_name, lymph_nodes, read_dataset
from ctsieve.datasets.layouts.images import has_image
from ctsieve.io.scans import find_scans, identity_of, read_scan, with_members
from ctsieve.store.keys import content_key

log = logging.getLogger(__name__)

THICK_SLICES_MM = 3.0
MOST_FITS = 100


@dataclass(frozen=True)
class CheckOptions:
    """`task` gives the hit rule for the candidates' ceiling; None picks it by the layout."""

    sheets: Path = Path()
    task: str | None = None
    coordinates: str = "lps"
    tables_only: bool = False
    series: list[str] | None = None
    allow_gaps: bool = False
    assume_hu: bool = False
    trust_header: bool = False

    def read(self, source: ScanSource) -> Scan:
        return read_scan(
            source,
            allow_gaps=self.allow_gaps,
            assume_hu=self.assume_hu,
            trust_header=self.trust_header,
        )


@dataclass
class Inspection:
    """What one path turned out to be. `layout` and `dataset` are None for plain scans."""

    path: Path
    layout: str | None = None
    dataset: DatasetFacts | None = None
    scans: list[ScanFacts] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    sheet: Path | None = None

    @property
    def passed(self) -> bool:
        return not any(problem.is_error for problem in self.problems)


def inspect(path: Path, options: CheckOptions, sheet_name: str | None = None) -> Inspection:
    """Describe what lies at `path`. Bad input becomes the result's problems, not an exception."""
    result = Inspection(path)
    try:
        if is_dataset(path):
            _inspect_dataset(result, options, sheet_name)
        else:
            _inspect_scans(result, options)
    except InputError as error:
        result.problems.append(Problem(str(error), is_error=True))
    thick = [scan.id for scan in result.scans if max(scan.spacing_mm) > THICK_SLICES_MM + 0.01]
    if thick:
        text = f"slices lie over {THICK_SLICES_MM:g} mm apart in {some(thick)}."
        result.problems.append(Problem(f"{text} Small lesions can fall between them."))
    return result


def inspect_all(paths: list[Path], options: CheckOptions) -> Iterator[Inspection]:
    """One inspection per path. Data sets in folders of one name get a sheet each."""
    names = [path.resolve().name for path in paths]
    for n, (path, name) in enumerate(zip(paths, names, strict=True), 1):
        yield inspect(path, options, f"{name}-{n}" if names.count(name) > 1 else None)


def _inspect_scans(result: Inspection, options: CheckOptions) -> None:
    found = find_scans([result.path], series=options.series)
    result.skipped += [f"{each.path}: {each.reason}" for each in found.skipped]
    result.problems += [Problem(f"{each.path}: {each.reason}", True) for each in found.failed]
    for source in found.sources:
        _read(source, result, options)


def _read(source: ScanSource, result: Inspection, options: CheckOptions) -> Scan | None:
    log.info("reading %s", source.id)
    try:
        scan = options.read(source)
    except InputError as error:
        result.problems.append(Problem(str(error), is_error=True))
        return None
    result.scans.append(scan_facts(scan))
    result.problems += header_problems(scan, is_error=result.layout is not None)
    return scan


def _inspect_dataset(result: Inspection, options: CheckOptions, sheet_name: str | None) -> None:
    from ctsieve.recipe import load_recipe  # plain scans need none

    result.layout = layout_name(result.path)
    usual = "lymph-node" if result.layout == lymph_nodes.NAME else "lung-nodule"
    recipe = load_recipe(options.task or usual)
    dataset = read_dataset(result.path, coordinates=options.coordinates)
    result.dataset = dataset_facts(dataset, recipe)
    result.problems += dataset_problems(dataset, recipe)
    if absent := [case.id for case in dataset.cases if not has_image(case.source)]:
        text = f"{len(absent):,} scans have no image here, so only their tables were checked."
        result.problems.append(Problem(f"{text} Training needs the images."))
    if not options.tables_only:
        tiles = _inspect_images(dataset, result, options)
        try:
            if tiles:
                result.sheet = write_sheet(tiles, options.sheets, sheet_name or dataset.name)
        except OSError as error:
            text = f"the contact sheet was not written ({error}). Name another folder with -o."
            result.problems.append(Problem(text))


def _inspect_images(
    dataset: Dataset, result: Inspection, options: CheckOptions
) -> list[Image.Image]:
    sources = {
        case: case.source
        for case in dataset.cases
        if isinstance(case.source, ScanSource) and case.source.path.exists()
    }
    lesions = [(case, row) for case in sources for row in range(len(case.lesions))]
    spread = np.linspace(0, len(lesions) - 1, min(len(lesions), MAX_TILES)).round().astype(int)
    shown = [lesions[n] for n in spread]
    tiles: list[Image.Image] = []
    fits: list[FrameFit] = []
    problems: list[Problem] = []
    voxels, headers = {}, {}

    def look_at(case: Case, source: ScanSource) -> None:
        """A function, so that each scan's voxels are freed before the next are read."""
        with suppress(InputError):  # reading names the fault
            source = with_members(source)
        if (scan := _read(source, result, options)) is None:
            return
        problems.extend(case_problems(case, scan))
        if len(case.lesions) and len(fits) < MOST_FITS:
            fits.append(fit_of(case, scan))
        centres_mm, sizes_mm = case.lesions.centres_mm, case.lesions.diameters_mm
        tiles.extend(lesion_tile(scan, centres_mm[n], sizes_mm[n]) for c, n in shown if c is case)
        voxels[case], headers[case] = content_key(scan.hu), identity_of(source).patient_id

    for case, source in sources.items():
        look_at(case, source)
    verdict = dataset_verdict(dataset.cases, fits)
    result.problems += [verdict.problem] if verdict else []
    # In a wrong frame every scan has a complaint, and one scan's guess is worse than the verdict.
    result.problems += [] if verdict and verdict.problem.is_error else problems
    result.problems += _one_patient_twice(dataset, voxels.get, "the same voxels", sure=True)
    result.problems += _one_patient_twice(dataset, headers.get, "one DICOM patient id", sure=False)
    return tiles


def _one_patient_twice(
    dataset: Dataset, key: Callable[[Case], object], evidence: str, *, sure: bool
) -> Iterator[Problem]:
    """Anonymisers give many patients one id, so a shared id is never `sure`."""
    for group in with_several(dataset.cases, key, lambda case: case.patient_id):
        yield Problem(
            f"{some([case.id for case in group])} have {evidence} but are listed as different "
            "patients. If they are one, give them one patient_id.",
            is_error=sure and leaks(group, dataset),
        )
