"""Tell a mistyped scan id from the id of another scan."""

import re
from collections.abc import Collection, Iterator
from pathlib import PureWindowsPath
from unicodedata import normalize

MIN_TYPED_LENGTH, MIN_IDS = 12, 3  # below these, ids one keystroke apart are ordinary

_SUFFIX = re.compile(r"(_0000)?(\.[a-z]+){1,2}$|_0000$|(?<=\d)\.0$")


def meant(unknown: Collection[str], listed: Collection[str]) -> dict[str, str]:
    """The listed id that each of the `unknown` ones seems to be another spelling of."""
    if not unknown:
        return {}
    plain = {_plain(scan): scan for scan in listed}
    found = {scan: plain[_plain(scan)] for scan in unknown if _plain(scan) in plain}
    long_ids = [scan for scan in listed if len(scan) >= MIN_TYPED_LENGTH]
    forms = [(form, scan) for scan in long_ids for form in set(_one_key_off(scan))]
    near = dict(forms)
    # Where listed ids are themselves one keystroke apart, so are those of other scans.
    if len(long_ids) >= MIN_IDS and len(near) == len(forms):
        for scan in unknown:
            if form := next((form for form in _one_key_off(scan) if form in near), None):
                found.setdefault(scan, near[form])
    return found


def _plain(scan: str) -> str:
    """Without its folder, suffix, letter case, punctuation and leading zeros."""
    name = PureWindowsPath(scan).name if re.search(r"[/\\].*\.[A-Za-z]+$", scan) else scan
    name = _SUFFIX.sub("", normalize("NFKC", name).casefold())
    name = re.sub(r"(?<=[^\W_])o(?=\d)", "0", name)  # the letter, typed for the digit
    return " ".join(part.lstrip("0") or "0" for part in re.findall(r"\d+|[^\W\d_]+", name))


def _one_key_off(scan: str) -> Iterator[str]:
    """Two ids share one of these if a character was dropped, added, changed or swapped."""
    yield scan
    yield from (scan[:n] + scan[n + 1 :] for n in range(len(scan)))
