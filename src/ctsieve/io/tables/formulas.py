"""Keep a spreadsheet from running a text cell as a formula, and get the text back on reading."""

import re

_NUMBER = re.compile(r"\s*[+-]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?\s*")
# Apostrophes in front count too: otherwise reading would take away one that was the user's own.
_FORMULA = re.compile(r"'*(?:\s*[=+\-@]|[\t\r])")
_QUOTED_TEXT = re.compile(r'="([^"]*)"')


def escaped(cell: str) -> str:
    """The cell with an apostrophe in front if it looks like a formula. Numbers stay as they are."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def unescaped(cell: str) -> str:
    """Undo `escaped`, and the `="007"` with which people protect leading zeros."""
    if cell.startswith("'") and _FORMULA.match(cell):
        return cell[1:]
    quoted = _QUOTED_TEXT.fullmatch(cell)
    return quoted[1] if quoted else cell
