"""Who scans belong to: what their data sets say, or else their own headers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from ctsieve.core.dataset import Case, Dataset, ScanSource
from ctsieve.core.errors import InputError
from ctsieve.core.identity import Identity
from ctsieve.datasets.layouts import is_dataset, layout_name, own, read_dataset
from ctsieve.io.scans import identity_of
from ctsieve.io.tables.workbook import SUFFIXES

T = TypeVar("T")

_LEVELS_UP = 3  # how far above a scan its data set's scans.csv is looked for


def homes(sources: Sequence[ScanSource], datasets: Sequence[Path]) -> list[Path]:
    """The data sets that the scans lie in though named one by one, and then `datasets`."""
    placed = [source.path.absolute() for source in sources if source.path.name]
    near = {folder for path in placed for folder in path.parents[:_LEVELS_UP]} - set(datasets)
    lists = (folder / f"scans{suffix}" for folder in sorted(near) for suffix in (".csv", *SUFFIXES))
    return [*dict.fromkeys(file.parent for file in lists if file.is_file()), *datasets]


def listed_cases(sources: Sequence[ScanSource], datasets: Sequence[Path]) -> tuple[Case, ...]:
    """The cases of the scans' `homes`."""
    return tuple(
        case
        for home in homes(sources, datasets)
        for case in (_cases_of(home) if home in datasets else own.listed(home))
    )


def looked_up(
    sources: Sequence[ScanSource], listed: Sequence[tuple[ScanSource, T]]
) -> list[T | None]:
    """For each source, the value that is listed with the same scan."""
    by_id = {scan.id: value for scan, value in listed}
    by_place = {(s.path.resolve(), s.series_uid): value for s, value in listed if s.path.name}
    shared = Counter((scan.path.resolve(), scan.series_uid) for scan, _ in listed)

    def one(source: ScanSource) -> T | None:
        # A run may know a scan by another id than its data set does, so the place comes first,
        # unless several series are listed in that one place.
        for place in ((source.path.resolve(), uid) for uid in (source.series_uid, None)):
            if place in by_place and (shared[place] == 1 or source.id not in by_id):
                return by_place[place]
        return by_id.get(source.id)

    return [one(source) for source in sources]


def identities(sources: Sequence[ScanSource], listed: Sequence[Case]) -> list[Identity]:
    """One for each source. The patient of a `listed` case wins over the one in the header."""
    places = [
        c.source if isinstance(c.source, ScanSource) else ScanSource("", Path()) for c in listed
    ]
    named = [(replace(p, id=c.id), c.patient_id) for p, c in zip(places, listed, strict=True)]
    headers = [identity_of(s) if s.path.exists() else Identity(s) for s in sources]
    return [
        replace(header, patient_id=patient) if patient else header
        for header, patient in zip(headers, looked_up(sources, named), strict=True)
    ]


def unannotated_cases(sources: list[ScanSource], datasets: list[Path]) -> tuple[Case, ...]:
    """A test patient must stay one, so patients and splits come from the scans' data sets."""
    listed = listed_cases(sources, datasets)
    test_patients = Dataset(listed).test_patients
    return tuple(
        Case(
            who.source.id,
            who.patient,
            who.source,
            fully_annotated=False,
            split="test" if who.patient in test_patients else "",
        )
        for who in identities(sources, listed)
    )


def _cases_of(dataset: Path) -> Sequence[Case]:
    if not is_dataset(dataset):
        raise InputError(
            f"{dataset}: the run's data set is no longer there, so its test patients are not "
            "known. Put it back, or give the data set in place of the run."
        )
    if layout_name(dataset) == own.NAME:  # it need have no annotations
        return own.listed(dataset if dataset.is_dir() else dataset.parent)
    return read_dataset(dataset).cases
