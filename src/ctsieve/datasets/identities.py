"""Who scans belong to: what their data sets say, or else their own headers."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ctsieve.core.dataset import Case, ScanSource
from ctsieve.core.errors import InputError
from ctsieve.core.identity import Identity
from ctsieve.datasets.layouts import is_dataset, layout_name, own, read_dataset
from ctsieve.io.scans import identity_of

_LEVELS_UP = 3  # how far above a scan its data set's scans.csv is looked for


def listed_cases(sources: Sequence[ScanSource], datasets: Sequence[Path]) -> tuple[Case, ...]:
    """The cases of `datasets`, and of any that the scans lie in though named one by one."""
    near = {folder for source in sources for folder in source.path.absolute().parents[:_LEVELS_UP]}
    homes = [folder for folder in sorted(near) if (folder / "scans.csv").is_file()]
    listed = [case for folder in homes if folder not in datasets for case in own.listed(folder)]
    return (*listed, *(case for dataset in datasets for case in _cases_of(dataset)))


def identities(sources: Sequence[ScanSource], listed: Sequence[Case]) -> list[Identity]:
    """One for each source. The patient of a `listed` case wins over the one in the header."""
    by_id = {case.id: case.patient_id for case in listed}
    by_place = {
        (case.source.path.resolve(), case.source.series_uid): case.patient_id
        for case in listed
        if isinstance(case.source, ScanSource)
    }

    def one(source: ScanSource) -> Identity:
        place = source.path.resolve()
        # A run may know a scan by another id than its data set does, so the place comes first.
        patient = (
            by_place.get((place, source.series_uid))
            or by_place.get((place, None))
            or by_id.get(source.id)
        )
        header = identity_of(source) if place.exists() else Identity(source)
        return replace(header, patient_id=patient) if patient else header

    return [one(source) for source in sources]


def _cases_of(dataset: Path) -> Sequence[Case]:
    if not is_dataset(dataset):
        raise InputError(
            f"{dataset}: the run's data set is no longer there, so its test patients are not "
            "known. Put it back, or give the data set in place of the run."
        )
    if layout_name(dataset) == own.NAME:  # it need have no annotations
        return own.listed(dataset if dataset.is_dir() else dataset.parent)
    return read_dataset(dataset).cases
