"""Copy the patient and the study from a source image, byte for byte.

Text is never decoded, since many files declare no character set or the wrong one, and an archive
refuses an object whose patient differs from the study's. Our own text has to fit the same set.
"""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress

from pydicom.charset import convert_encodings, default_encoding
from pydicom.config import IGNORE
from pydicom.datadict import dictionary_has_tag, dictionary_VR
from pydicom.dataelem import DataElement
from pydicom.dataset import Dataset
from pydicom.tag import BaseTag
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR, PersonName

from ctsieve.io.dicom.header import Header, parsing, tag, text

DATE, TIME = r"\d{8}", r"\d{2}(\d{2}(\d{2}(\.\d{1,6})?)?)?"
# These must be present, if only empty. Anonymisers remove them, or write "ANON" into a date.
REQUIRED = {
    "PatientName": None,
    "PatientID": None,
    "PatientBirthDate": DATE,
    "PatientSex": "[MFO]",
    "StudyDate": DATE,
    "StudyTime": TIME,
    "StudyID": None,
    "AccessionNumber": None,
    "ReferringPhysicianName": None,
}
OPTIONAL = (
    *("SpecificCharacterSet", "StudyInstanceUID", "StudyDescription", "TypeOfPatientID"),
    *("IssuerOfPatientID", "IssuerOfPatientIDQualifiersSequence", "OtherPatientIDsSequence"),
    "IssuerOfAccessionNumberSequence",
)
# The study's description is typed by hand, so it may hold a name.
NAMING = (
    *("PatientName", "PatientBirthDate", "ReferringPhysicianName"),
    *("StudyDescription", "OtherPatientIDsSequence"),
)
TRIAL_GROUP = 0x0012  # clinical trials, and how the identity was removed
OF_SOURCE_SERIES = range(0x00120071, 0x00120074)  # its id in the trial, description and issuer
METHODS = ("DeidentificationMethod", "DeidentificationMethodCodeSequence")
SIGNS = {"≥": ">=", "≤": "<=", "\N{EN DASH}": "-", "\N{MULTIPLICATION SIGN}": "x", "ß": "ss"}


def inherit(dataset: Dataset, source: Header, *, names: bool) -> None:
    """Give `dataset`, which has all its own text already, the source's patient and study."""
    given = source.dataset
    with parsing(source.file):
        _fit_text(dataset, text(given, "SpecificCharacterSet").split("\\"))
        valid = [
            k for k, form in REQUIRED.items() if not form or re.fullmatch(form, text(given, k))
        ]
        tags = {tag(keyword) for keyword in (*valid, *OPTIONAL) if names or keyword not in NAMING}
        tags |= {t for t in list(given.keys()) if t.group == TRIAL_GROUP and t.element}
        tags = {each for each in tags if each not in OF_SOURCE_SERIES}
        if text(given, "PatientIdentityRemoved") == "YES" and not any(
            tag(keyword) in given and given.get_item(tag(keyword)).value for keyword in METHODS
        ):
            tags.remove(tag("PatientIdentityRemoved"))  # the standard demands a method with it
        for keyword in REQUIRED:
            setattr(dataset, keyword, "")
        dataset.update(verbatim(given, tags))


def verbatim(source: Dataset, tags: Iterable[BaseTag]) -> Dataset:
    """These elements of a data set that was just read, in a form that pydicom writes unchanged."""
    copy = Dataset()
    for each in tags:
        if each not in source or not dictionary_has_tag(each):
            continue
        vr, element = dictionary_VR(each), source.get_item(each)
        if vr == "SQ":
            copy.add_new(
                each, vr, [verbatim(part, list(part.keys())) for part in source[each].value]
            )
        elif vr in CUSTOMIZABLE_CHARSET_VR and isinstance(element.value, bytes):
            kept = element.value
            value = PersonName(kept, validation_mode=IGNORE) if vr == "PN" else kept
            copy.add(DataElement(each, vr, value, already_converted=True, validation_mode=IGNORE))
        else:
            copy.add(source[each])
    return copy


def _fit_text(dataset: Dataset, character_sets: list[str]) -> None:
    encodings = [each for each in convert_encodings(character_sets) if each != default_encoding]

    def fitted(letter: str) -> str:
        for encoding in ("ascii", *encodings):
            with suppress(UnicodeError):
                letter.encode(encoding)
                return letter
        plain = unicodedata.normalize("NFKD", SIGNS.get(letter, letter))
        return plain.encode("ascii", "ignore").decode() or "?"

    for element in dataset.iterall():
        if element.VR in CUSTOMIZABLE_CHARSET_VR and element.VM:
            values = [str(each) for each in (element.value if element.VM > 1 else [element.value])]
            if not all(map(str.isascii, values)):
                element.value = "\\".join("".join(map(fitted, each)) for each in values)
