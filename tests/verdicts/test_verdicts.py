from dataclasses import replace

import numpy as np
import pytest

from ctsieve import InputError
from ctsieve.core.findings import Findings, Outline
from ctsieve.core.marks import Marks
from ctsieve.verdicts import Verdict, read_verdicts
from ctsieve.verdicts.agreement import reading_of
from ctsieve.verdicts.files import write_rows
from ctsieve.verdicts.findings import judged_findings
from ctsieve.verdicts.outlines import outline_of, outline_text

AFFINE = np.array([[0, 0, 0.7, -3.5], [0.2, 0.7, 0, -3.5], [1.25, 0, 0, -5], [0, 0, 0, 1]])


def said(reader, verdict, x=0.0, **more):
    return Verdict("a", None if verdict == "read" else (x, 0, 0), verdict, 8, reader=reader, **more)


def two_findings():
    """A flagged and outlined one at x = 0, and one below the threshold at x = 50."""
    columns = {"flagged": [True, False], "type": "solid", "views": 4, "volume_mm3": 268.0}
    columns |= dict.fromkeys(("long_axis_mm", "short_axis_mm", "mean_axis_mm"), 8.0)
    marks = Marks.of(
        "a", [(0, 0, 0), (50, 0, 0)], diameters_mm=8, probabilities=[0.9, 0.1], columns=columns
    )
    return Findings(**vars(marks), outlines={0: Outline(np.ones((9, 9, 11), bool), AFFINE)})


def judged(*rows):
    return judged_findings(two_findings(), reading_of(rows))


def test_a_row_survives_the_file_whole(tmp_path):
    outline = Outline(np.random.default_rng(0).random((5, 6, 7)) > 0.5, AFFINE)
    row = replace(
        said("Zoë", "accept", -1.25, added=True, time="2000-01-01T12:00:00Z", scan_key="0e12"),
        probability=0.5,
        comment='=1+1, "near" a vessel; <b>',
        corrected={"corrected_long_mm": 7.5, "corrected_type": "part-solid"},
        measured={"mean_hu": -20.5, "side": "left"},
        outline=outline_text(outline),
        other={"site": "007"},
    )
    write_rows([row], tmp_path / "v.csv")
    assert read_verdicts(tmp_path / "v.csv").by_scan == {"a": [row]}
    assert "'=1+1" in (tmp_path / "v.csv").read_text("utf-8")
    back = outline_of(row.outline)
    assert np.array_equal(back.mask, outline.mask) and np.array_equal(back.affine, AFFINE)


def test_version_1_files_in_a_folder_are_readers_named_after_them(tmp_path):
    for name, verdict in (("ann", "accept"), ("bo", "reject")):
        (tmp_path / f"{name}.csv").write_text(f"seriesuid,x,y,z,verdict\na,1,2,3,{verdict}\n")
    (decision,) = reading_of(read_verdicts(tmp_path).by_scan["a"]).decisions
    assert decision.dispute == "'ann' says accept, 'bo' says reject"


@pytest.mark.parametrize(
    ("column", "row", "message"),
    [
        ("corrected_long_mm", "1,2,3,accept,0", "is no size"),
        ("corrected_short_mm", "1,2,3,accept,4", "needs a corrected_long_mm"),
        ("corrected_type", "1,2,3,accept,fatty", "Write one of: solid"),
        ("outline", "1,2,3,accept,2 2 2 1 0 0 0 0 1 0 0 0 0 1 0 eNo=", "is damaged"),
        ("comment", "1,2,3,read,", "Leave the position blank"),
        ("comment", ",,,accept,", "is blank"),
    ],
)
def test_wrong_cells_are_named(tmp_path, column, row, message):
    (tmp_path / "v.csv").write_text(f"seriesuid,x,y,z,verdict,{column}\na,{row}\n")
    with pytest.raises(InputError, match=f"row 2.*{message}"):
        read_verdicts(tmp_path / "v.csv")


@pytest.mark.parametrize(
    ("words", "verdict", "flags"),
    [
        ({"ann": "accept", "bo": "accept"}, "accept", [True, True]),
        ({"ann": "reject", "bo": "reject"}, "reject", [False, False]),
        ({"ann": "unsure"}, "unsure", [True, False]),
        ({"ann": "accept", "bo": "reject"}, "disputed", [True, True]),
        ({"ann": "unsure", "bo": "reject"}, "disputed", [True, False]),
        ({"ann": "accept", "bo": "unsure", "Consensus": "reject"}, "reject", [False, False]),
    ],
)
def test_what_counts_after_two_readers(caplog, words, verdict, flags):
    found = judged(*(said(reader, word, x) for reader, word in words.items() for x in (0, 50)))
    assert (list(found.columns["verdict"]), list(found.flagged)) == ([verdict] * 2, flags)
    assert ("dispute" in caplog.text) == (verdict == "disputed")


def test_two_clicks_on_one_lesion_are_one_and_a_miss_in_a_full_reading_is_a_dispute():
    rows = [said("ann", "accept", x, added=True) for x in (100, 200)]
    rows += [said("bo", "accept", 102.5, added=True)]
    assert list(judged(*rows).columns["verdict"]) == ["", "", "accept", "accept"]
    found = judged(*rows, said("bo", "read"))
    assert list(found.columns["verdict"][2:]) == ["accept", "disputed"]
    assert list(found.flagged) == [True, False, True, True]


def test_a_verdict_from_another_models_run_finds_its_lesion():
    found = judged(said("ann", "accept", 2.5), said("ann", "accept", 80), said("ann", "reject", 99))
    assert list(found.columns["verdict"]) == ["accept", "", "accept"]


def test_corrections_replace_measurements_and_differing_ones_are_named(caplog):
    def correcting(reader, long_mm, kind):
        corrected = {"corrected_long_mm": long_mm, "corrected_short_mm": 4, "corrected_type": kind}
        return said(reader, "accept", corrected=corrected)

    found = judged(correcting("ann", 6, "ground-glass"), said("bo", "accept"))
    cells = [found.columns[name][0] for name in ("long_axis_mm", "mean_axis_mm", "type")]
    assert (cells, list(found.diameters_mm)) == ([6, 5, "ground-glass"], [5, 8])
    assert np.isnan(found.columns["volume_mm3"][0]) and not caplog.text
    found = judged(correcting("ann", 6, "ground-glass"), correcting("bo", 10, "part-solid"))
    assert (found.columns["long_axis_mm"][0], found.columns["type"][0]) == (8, "")
    assert "'ann' says 6, 'bo' says 10" in caplog.text
