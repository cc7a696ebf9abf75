from dataclasses import replace

import numpy as np
import pytest

from ctsieve import InputError
from ctsieve.core.findings import Findings, Outline
from ctsieve.core.marks import Marks
from ctsieve.verdicts import Verdict, read_verdicts
from ctsieve.verdicts.agreement import reading_of
from ctsieve.verdicts.answers import Cyst, NoduleAnswers
from ctsieve.verdicts.checks import check_places
from ctsieve.verdicts.files import write_rows
from ctsieve.verdicts.findings import judged_findings, nodule_answers
from ctsieve.verdicts.outlines import outline_of, outline_text

AFFINE = np.array([[0, 0, 0.7, -3.5], [0.2, 0.7, 0, -3.5], [1.25, 0, 0, -5], [0, 0, 0, 1]])


def said(reader, verdict, x=0.0, **more):
    return Verdict("a", None if verdict == "read" else (x, 0, 0), verdict, 8, reader=reader, **more)


def two_findings():
    """A flagged and outlined one at x = 0, and one below the threshold at x = 50."""
    columns = {
        "flagged": [True, False],
        "type": "solid",
        "lobe": "LUL",
        "side": "left",
        "views": 4,
        "volume_mm3": 268.0,
    }
    columns |= dict.fromkeys(("long_axis_mm", "short_axis_mm", "mean_axis_mm"), 8.0)
    marks = Marks.of(
        "a", [(0, 0, 0), (50, 0, 0)], diameters_mm=8, probabilities=[0.9, 0.1], columns=columns
    )
    return Findings(**vars(marks), outlines={0: Outline(np.ones((9, 9, 11), bool), AFFINE)})


def judged(*rows):
    return judged_findings(two_findings(), rows)


def test_a_row_survives_the_file_whole(tmp_path):
    outline = Outline(np.random.default_rng(0).random((5, 6, 7)) > 0.5, AFFINE)
    row = replace(
        said("Zoë", "accept", -1.25, added=True, time="2000-01-01T12:00:00Z", scan_key="0e12"),
        probability=0.5,
        comment='=1+1, "near" a vessel; <b>',
        corrected={"corrected_long_mm": 7.5, "corrected_type": "part-solid"},
        answers={"answer_lobe": "RML", "answer_cyst": "thick-walled", "answer_infection": "no"},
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
        ("answer_cyst", "1,2,3,accept,maybe", "Write one of: thin-walled"),
        ("answer_category", "1,2,3,accept,4B", "speaks of the exam"),
        ("answer_lobe", ",,,read,RUL", "speaks of a finding"),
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


def test_an_accept_and_a_reject_on_one_finding_are_a_dispute_wherever_they_lie():
    found = judged(said("ann", "accept"), said("bo", "reject", 2))
    assert list(found.columns["verdict"]) == ["disputed", ""]


def test_rejecting_a_speck_at_its_edge_does_not_reject_a_mass():
    mass = replace(two_findings(), diameters_mm=np.array([60.0, 8]))
    found = judged_findings(
        mass, [said("ann", "reject", 4.5), said("ann", "accept", -20, added=True)]
    )
    assert list(found.columns["verdict"]) == ["", "", "accept"]


def test_a_consensus_replaces_only_what_it_speaks_of():
    sized = [
        said(n, "accept", corrected={"corrected_long_mm": s}) for n, s in (("a", 16), ("b", 17))
    ]
    rows = [*sized, said("c", "reject")]
    assert judged(*rows, said("consensus", "accept")).diameters_mm[0] == 16.5
    settled = replace(sized[0], reader="consensus", corrected={"corrected_long_mm": 20})
    assert judged(*rows, settled).diameters_mm[0] == 20


@pytest.mark.parametrize("names", [("ann", "bo"), ("bo", "ann")])
@pytest.mark.parametrize("other_mm", [np.nan, 7])
def test_no_name_decides_the_size_of_a_lesion_that_two_readers_added(names, other_mm):
    one, other = (said(name, "accept", 100, added=True) for name in names)
    assert judged(one, replace(other, diameter_mm=other_mm)).diameters_mm[2:].tolist() == [8]


def test_of_differing_answers_the_more_worrying_stands_until_they_are_settled(caplog):
    def answering(reader, verdict="accept", **words):
        return said(reader, verdict, answers={f"answer_{n}": word for n, word in words.items()})

    yes = dict.fromkeys(("suspicious", "benign_calcium", "juxtapleural", "infection"), "yes")
    ann = answering("ann", **yes, cyst="thin-walled", lobe="RML")
    bo = answering("bo", **dict.fromkeys(yes, "no"), cyst="no", lobe="RUL")
    alone = judged(ann, said("bo", "accept"))
    assert nodule_answers(alone, 0) == NoduleAnswers(
        **dict.fromkeys(yes, True), cyst=Cyst.THIN_WALLED, lobe="RML", readers=("ann",)
    )
    cells = [alone.columns[name][0] for name in ("lobe", "side", "corrected")]
    assert cells == ["RML", "right", False] and not nodule_answers(alone, 1) and not caplog.text
    both = nodule_answers(judged(ann, bo), 0)
    assert [getattr(both, name) for name in yes] == [True, False, False, True]
    assert (both.cyst, both.lobe, both.disputed) == (Cyst.NONE, "", {*yes, "cyst", "lobe"})
    assert "for answer_cyst, 'ann' says thin-walled, 'bo' says no" in caplog.text
    settled = nodule_answers(judged(ann, bo, answering("consensus", benign_calcium="yes")), 0)
    assert settled.benign_calcium and both.disputed - settled.disputed == {"benign_calcium"}
    assert not nodule_answers(judged(replace(ann, verdict="reject")), 0)


@pytest.mark.parametrize("order", [1, -1])
def test_a_readers_latest_word_counts_however_the_name_is_spelled(tmp_path, caplog, order):
    early, late = "2020-01-01T12:00:00Z", "2020-01-01T12:00:01Z"
    first = [said("eve", "accept", x, time=early, comment="so far") for x in (0, 20, 40)]
    second = [said("Eve", "reject", 0, time=late), said("Eve", "", 20, time=late)]
    for name, rows in zip("ab"[::order], (first, second), strict=True):
        write_rows(rows, tmp_path / f"{name}.csv")
    verdicts = read_verdicts(tmp_path)
    left = sorted((r.centre_mm[0], r.verdict, r.comment) for r in verdicts.by_scan["a"])
    assert left == [(0, "reject", ""), (40, "accept", "so far")] and verdicts.readers == ("eve",)
    assert "2 verdict(s) are not used" in caplog.text


def test_a_version_2_file_keeps_its_comments_and_its_own_columns_of_any_name(tmp_path):
    (tmp_path / "v.csv").write_text(
        "seriesuid,x,y,z,verdict,format_version,time,comment,answer_cyst\n"
        "a,1,2,3,accept,2,2020-01-01T12:00:00Z,round,ask Bo\n"
        "a,1,2,3,accept,2,2020-01-02T12:00:00Z,,\n"
    )
    (row,) = read_verdicts(tmp_path / "v.csv").by_scan["a"]
    assert (row.comment, row.other, row.answers) == ("round", {"own_answer_cyst": "ask Bo"}, {})


def test_answers_are_read_as_pandas_and_spreadsheets_write_them(tmp_path):
    header = "seriesuid,x,y,z,verdict,Answer Category,answer_significant,answer_infection"
    (tmp_path / "v.csv").write_text(f"{header}\na,,,,,3.0,TRUE,0.0\n")
    (row,) = read_verdicts(tmp_path / "v.csv").by_scan["a"]
    assert sorted(row.answers.values()) == ["3", "no", "yes"]


def test_readers_who_differ_on_a_size_are_labelled_as_on_the_page():
    rows = [said(n, "accept", corrected={"corrected_long_mm": s}) for n, s in (("a", 6), ("b", 20))]
    found = judged(*rows)
    assert (found.columns["verdict"][0], found.flagged[0]) == ("disputed", True)
    assert judged(*rows, replace(rows[1], reader="consensus")).columns["verdict"][0] == "accept"


def tall_finding():
    """It is 20 mm in size, and its outline is a rod of 40 by 7 by 7 mm."""
    affine = np.c_[np.eye(4)[:, :3], (-20, -3, -3, 1)]
    outlines = {0: Outline(np.ones((41, 7, 7), bool), affine)}
    return replace(two_findings(), diameters_mm=np.array([20.0, 8]), outlines=outlines)


@pytest.mark.parametrize("version", ["", 1, 2])
@pytest.mark.parametrize(
    ("cells", "verdicts"),
    [
        ("15,0,0,,reject", ["reject", ""]),
        ("8,0,0,12,accept", ["accept", ""]),
        ("0,8,0,,reject", ["", ""]),
    ],
    ids=["in-the-outline", "beyond-its-own-radius", "beside-the-outline"],
)
def test_an_earlier_versions_row_goes_by_the_outline_even_once_it_is_written_again(
    tmp_path, version, cells, verdicts
):
    file = tmp_path / "v.csv"
    file.write_text(f"seriesuid,x,y,z,diameter_mm,verdict,format_version\na,{cells},{version}\n")
    for _ in "12":
        rows = read_verdicts(file).by_scan["a"]
        assert list(judged_findings(tall_finding(), rows).columns["verdict"]) == verdicts
        assert not rows[0].other
        write_rows(rows, file)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    ("verdict", "words"), [("reject", "on no finding"), ("accept", "do not correct it")]
)
def test_a_speck_in_a_findings_outline_leaves_it_alone_and_is_named(
    caplog, version, verdict, words
):
    rows = [said("ann", verdict, 15, corrected={"corrected_long_mm": 3}, version=version)]
    check_places(rows, tall_finding(), lambda: None, "v.csv")
    found = judged_findings(tall_finding(), rows)
    assert (found.flagged[0], found.diameters_mm[0]) == (True, 20) and words in caplog.text


def test_a_rejection_in_ras_is_refused_even_if_it_falls_near_a_faint_finding():
    findings = replace(two_findings(), centres_mm=np.array([(-47.0, 0, 0), (50, 0, 0)]))
    with pytest.raises(InputError, match="in RAS"):
        check_places([said("ann", "reject", 47)], findings, lambda: None, "v.csv")


@pytest.mark.parametrize("time", ["2020-01-01 12:00", "2020-01-01", "1/1/2020 12:00"])
def test_a_time_that_a_spreadsheet_cut_lets_no_older_copy_win(tmp_path, time):
    write_rows([said("ann", "accept", time=time)], tmp_path / "ann.csv")
    write_rows([said("ann", "reject", time="2020-01-01T12:00:10Z")], tmp_path / "ann - Copy.csv")
    with pytest.raises(InputError, match="contradicts"):
        read_verdicts(tmp_path)


def test_a_replaced_row_in_a_sorted_file_is_named_and_so_is_a_workbook(tmp_path, caplog):
    rows = [said("ann", w, time=f"2020-01-01 12:0{n}") for w, n in (("accept", 1), ("reject", 0))]
    write_rows(rows, tmp_path / "ann.csv")
    (tmp_path / "ann.xlsx").touch()
    assert [row.verdict for row in read_verdicts(tmp_path).by_scan["a"]] == ["accept"]
    assert "1 verdict(s) are not used" in caplog.text and "ann.xlsx is not used" in caplog.text
