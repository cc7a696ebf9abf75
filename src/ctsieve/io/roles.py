"""What a scan list says that a scan may be used for: its `split` and `annotated` columns."""

from ctsieve.errors import InputError
from ctsieve.io.tables import Table
from ctsieve.io.tables.names import key
from ctsieve.io.tables.table import shown

_SPLITS = {
    "": "",
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing", "holdout", "hold-out", "held out", "held-out"), "test"),
}


def splits_of(table: Table) -> list[str]:
    """Each row's "train", "validation", "test" or "". Any other word might mean test: an error."""
    if not table.has("split"):
        _refuse_misnamed_split(table)
    words = [word.casefold() for word in table.texts("split", required=False)]
    for row, word in enumerate(words):
        if word not in _SPLITS:
            raise table.error(row, "split", "is not a split. Write train, validation or test.")
    splits = [_SPLITS[word] for word in words]
    if "" in splits and "test" in splits and "train" in splits:
        # Merged cells are saved like this: only the first row of each run has the word.
        problem = "is blank, while other rows say train and test. Say which this row is."
        raise table.error(splits.index(""), "split", problem)
    return splits


def fully_annotated(table: Table) -> list[bool]:
    """Whether all lesions of each row's scan are marked. Without the column, they are."""
    if not table.has("annotated"):
        return [True] * len(table)
    return [word.casefold() == "fully" for word in table.texts("annotated", required=False)]


def _refuse_misnamed_split(table: Table) -> None:
    naming = {table.find(name) for name in ("seriesuid", "patient_id", "path")}
    for column, name in enumerate(table.header):
        words = {_SPLITS.get(cell.strip().casefold()) for cell in set(table.cells[:, column])}
        flag = key(name) in ("test", "istest", "testset", "holdout") or "split" in key(name)
        if flag or (column not in naming and "test" in words and None not in words):
            raise InputError(
                f"{table.name}: the column {shown(name)} seems to mark test scans, but only a "
                "column named split keeps them out of training. Name it split and fill it with "
                "train and test, or remove it."
            )
