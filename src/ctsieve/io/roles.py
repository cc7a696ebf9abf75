"""What a scan list says that a scan may be used for: its `split` and `annotated` columns."""

from itertools import pairwise

from ctsieve.core.errors import InputError
from ctsieve.io.tables import Table
from ctsieve.io.tables.names import key
from ctsieve.io.tables.table import shown

_SPLITS = {
    "": "",
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing", "holdout", "heldout"), "test"),
}
_FLAGS = ("test", "istest", "testset", "holdout")
_ALIKE = ("fold", "subset", "set", "partition", "side", "phase", "role", "use", "usage", "cohort")


def splits_of(table: Table) -> list[str]:
    """Each row's "train", "validation", "test" or "". Any other word might mean test: an error."""
    if not table.has("split"):
        _refuse_misnamed_split(table)
    words = [key(word) or word for word in table.texts("split", required=False)]
    for row, word in enumerate(words):
        if word not in _SPLITS:
            raise table.error(row, "split", "is not a split. Write train, validation or test.")
    splits = [_SPLITS[word] for word in words]
    pairs = list(pairwise(splits))
    if ("test", "") in pairs and "train" in splits:
        # Merged cells are saved like this: only the first row of each run has the word.
        problem = "is blank below a test row. Write train or test."
        raise table.error(pairs.index(("test", "")) + 1, "split", problem)
    return splits


def fully_annotated(table: Table) -> list[bool]:
    """Whether all lesions of each row's scan are marked. Without the column, they are."""
    if not table.has("annotated"):
        return [True] * len(table)
    return [key(word) == "fully" for word in table.texts("annotated", required=False)]


def _refuse_misnamed_split(table: Table) -> None:
    for column, name in enumerate(table.header):
        words = {_SPLITS.get(key(cell)) for cell in set(table.cells[:, column])} - {""}
        named = key(name) in _FLAGS or "split" in key(name)
        filled = "test" in words and (
            key(name) in _ALIKE or ("train" in words and None not in words)
        )
        if (named or filled) and column != table.find("seriesuid"):
            raise InputError(
                f"{table.name}: the column {shown(name)} seems to mark test scans, but only a "
                "column named split keeps them out of training. Name it split and fill it with "
                "train and test, or remove it."
            )
