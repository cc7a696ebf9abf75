"""Small DICOM data sets: sequence items, codes, and the content items of an SR (PS3.3 C.17.3)."""

import uuid
from collections.abc import Sequence
from typing import Any

from pydicom.dataset import Dataset
from pydicom.sr.coding import Code

from ctsieve.exports.flagged import PRODUCT

CONTAINS, CONTEXT, MODIFIER = "CONTAINS", "HAS OBS CONTEXT", "HAS CONCEPT MOD"


def derived_uid(*parts: object) -> str:
    """A UID that the same parts always give."""
    return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, repr((PRODUCT, *parts))).int}"


def item(**values: Any) -> Dataset:
    dataset = Dataset()
    for keyword, value in values.items():
        setattr(dataset, keyword, value)
    return dataset


def coded(code: Code) -> list[Dataset]:
    """The value of a code sequence."""
    value, scheme, meaning = code[:3]
    return [item(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)]


def content(
    kind: str, name: Code, relation: str, children: Sequence[Dataset] = (), **values: Any
) -> Dataset:
    """A content item. The root has no `relation`."""
    node = item(ValueType=kind, ConceptNameCodeSequence=coded(name), **values)
    if relation:
        node.RelationshipType = relation
    if children:
        node.ContentSequence = list(children)
    return node


def container(
    name: Code, children: Sequence[Dataset], *, relation: str = CONTAINS, template: str = ""
) -> Dataset:
    node = content("CONTAINER", name, relation, children, ContinuityOfContent="SEPARATE")
    if template:
        node.ContentTemplateSequence = [item(MappingResource="DCMR", TemplateIdentifier=template)]
    return node


def concept(name: Code, value: Code, relation: str = CONTAINS, *children: Dataset) -> Dataset:
    return content("CODE", name, relation, children, ConceptCodeSequence=coded(value))


def words(name: Code, value: str, relation: str = CONTAINS) -> Dataset:
    return content("TEXT", name, relation, TextValue=value)


def number(name: Code, value: float, unit: Code, *children: Dataset) -> Dataset:
    measured = item(NumericValue=f"{value:.2f}", MeasurementUnitsCodeSequence=coded(unit))
    return content("NUM", name, CONTAINS, children, MeasuredValueSequence=[measured])
