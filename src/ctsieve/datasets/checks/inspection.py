"""Look a scan, a folder of scans or a data set over from end to end."""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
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
from ctsieve.io.scans import find_scans, identity_of, read_scan, volume_id, with_members
from ctsieve.io.sources.kinds import FileKind, kind_of
from ctsieve.io.sources.storage import File
from ctsieve.store.keys import content_key
from ctsieve.workers.local import fitting_count
from ctsieve.workers.threads import map_threads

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


@dataclass
class _Look:
    """All that is kept of one scan, so that only as many are in memory as there are threads."""

    facts: ScanFacts | None = None
    file_problems: list[Problem] = field(default_factory=list)
    mark_problems: list[Problem] = field(default_factory=list)
    fit: FrameFit | None = None
    tiles: list[Image.Image] = field(default_factory=list)
    voxels_key: str = ""
    header_patient: str | None = None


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
    sources = found.sources
    _look_at_each(lambda n: _read(sources[n], options, in_dataset=False)[0], sources, result)


def _look_at_each(
    look_at: Callable[[int], _Look], sources: Sequence[ScanSource], result: Inspection
) -> list[_Look]:
    """`look_at` takes a source's index. The result gets their facts and problems in order."""
    unnamed, turn = iter(sources), threading.Lock()

    def announced(index: int) -> _Look:
        with turn:  # so that two threads that start together keep the order
            log.info("reading %s", next(unnamed).id)
        return look_at(index)

    threads = 1 if _may_need_unpacking(sources) else fitting_count()
    looks = map_threads(announced, range(len(sources)), threads)
    result.scans += [look.facts for look in looks if look.facts]
    result.problems += [problem for look in looks for problem in look.file_problems]
    return looks


def _may_need_unpacking(sources: Sequence[ScanSource]) -> bool:
    """Each thread would unpack its own copy of a compressed tar, or of an archive in an archive."""
    files = Counter(s.path for s in sources if s.path.is_file() and not volume_id(s.path))
    return any(n > 1 or kind_of(File.at(path)) is FileKind.TAR for path, n in files.items())


def _read(
    source: ScanSource, options: CheckOptions, *, in_dataset: bool
) -> tuple[_Look, Scan | None]:
    try:
        scan = options.read(source)
    except InputError as error:
        return _Look(file_problems=[Problem(str(error), is_error=True)]), None
    return _Look(scan_facts(scan), list(header_problems(scan, is_error=in_dataset))), scan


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
    pairs = list(sources.items())
    fitted: list[int] = []

    def look_at(index: int) -> _Look:
        case, source = pairs[index]
        with suppress(InputError):  # reading names the fault
            source = with_members(source)
        look, scan = _read(source, options, in_dataset=True)
        if scan is None:
            return look
        look.mark_problems = list(case_problems(case, scan))
        # The first fits in the data set's order count, whichever thread was the quickest.
        if len(case.lesions) and sum(other < index for other in fitted) < MOST_FITS:
            fitted.append(index)
            look.fit = fit_of(case, scan)
        centres_mm, sizes_mm = case.lesions.centres_mm, case.lesions.diameters_mm
        look.tiles = [lesion_tile(scan, centres_mm[n], sizes_mm[n]) for c, n in shown if c is case]
        look.voxels_key, look.header_patient = content_key(scan.hu), identity_of(source).patient_id
        return look

    looks = _look_at_each(look_at, list(sources.values()), result)
    fits = [look.fit for look in looks if look.fit][:MOST_FITS]
    problems = [problem for look in looks for problem in look.mark_problems]
    voxels = {case: look.voxels_key for case, look in zip(sources, looks, strict=True)}
    headers = {case: look.header_patient for case, look in zip(sources, looks, strict=True)}
    verdict = dataset_verdict(dataset.cases, fits)
    result.problems += [verdict.problem] if verdict else []
    # In a wrong frame every scan has a complaint, and one scan's guess is worse than the verdict.
    result.problems += [] if verdict and verdict.problem.is_error else problems
    result.problems += _one_patient_twice(dataset, voxels.get, "the same voxels", sure=True)
    result.problems += _one_patient_twice(dataset, headers.get, "one DICOM patient id", sure=False)
    return [tile for look in looks for tile in look.tiles]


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
