"""The page and the reports have one rule for several readers, and check places alike."""

import json
from dataclasses import replace

import numpy as np
import pytest

from ctsieve import InputError
from ctsieve.core.findings import Findings
from ctsieve.core.marks import Marks
from ctsieve.verdicts import Verdict, read_verdicts
from ctsieve.verdicts.agreement import reading_of
from ctsieve.verdicts.runs import reviewed_findings
from tests.review.page.builders import chest_review, entry, report
from tests.review.server.builders import (
    MISSED,
    PRONE,
    RIGHT,
    in_chromium,
    in_report,
    table,
    verdicts_shown,
)

HEADER = "seriesuid,coordX,coordY,coordZ,verdict,reader,added,diameter_mm,corrected_long_mm"
FIRST_CARD = "#findings button:nth-child(1)"

pytestmark = in_chromium


@pytest.fixture
def centre(run):
    return run.findings(PRONE).centres_mm[0]


@pytest.fixture
def settling(page, show, run, tmp_path):
    """Load rows as the consensus. Gives the function that gives the findings after its download."""

    def reviewed():
        return reviewed_findings(run, PRONE, read_verdicts(page.download(tmp_path / "all.csv")))

    def load(*rows):
        show((run.folder / "report.html").as_uri())
        page.fill("#reader", "consensus")
        padded = [(PRONE, *row, "", "", "")[:9] for row in rows]
        page.load(table(tmp_path / "rows.csv", *padded, header=HEADER))
        page.expect("#message", "Loaded")
        page.click(FIRST_CARD)
        return reviewed

    return load


def test_an_accept_and_a_reject_on_one_finding_are_a_dispute_in_both(page, settling, centre):
    reviewed = settling((*centre, "accept", "ann"), (*np.add(centre, (2, 0, 0)), "reject", "bo"))
    assert "Disputed" in verdicts_shown(page)[0]
    assert list(reviewed().columns["verdict"]) == ["disputed", "", ""]


def test_a_consensus_accept_keeps_the_size_that_the_readers_gave(page, settling, centre):
    reviewed = settling(*((*centre, "accept", name, "", "", 31) for name in ("ann", "bo")))
    page.press("a")
    assert reviewed().diameters_mm[0] == 31


def test_a_lesion_that_two_readers_added_has_the_size_that_one_gave(page, settling):
    reviewed = settling((*MISSED, "accept", "ann", 1), (*MISSED + 1, "accept", "bo", 1, 13))
    assert "13 mm" in page.text("#findings button:nth-child(4)")
    assert reviewed().diameters_mm[3:].tolist() == [13]


def test_compare_shows_what_only_a_colleague_marked_once_the_scan_is_fully_read(
    page, show, serve, run
):
    first, _, faint = run.findings(PRONE).centres_mm
    rows = [
        (PRONE, *at, "accept", "bo", added) for at, added in ((first, ""), (faint, ""), (MISSED, 1))
    ]
    table(run.folder / "verdicts/bo.csv", *rows, header=HEADER.rpartition(",diameter")[0])
    show(serve().address)
    page.click("#compare")
    page.expect("#message", "other readers are: bo")
    page.click(FIRST_CARD)
    page.press("r", RIGHT, "r", RIGHT)
    assert verdicts_shown(page) == ["Reject · Disputed", "Reject", "Below threshold"]
    assert not page.text("#opinions")
    page.press("f")
    assert verdicts_shown(page)[2:] == ["Below threshold · Disputed", "Another reader's · Disputed"]


def test_fully_read_asks_for_what_the_slider_flags(page, show, serve, run, saved):
    run.info["operating_points"][-1]["threshold"] = 0
    show(serve().address)
    page.click(FIRST_CARD)
    page.press("a", RIGHT, "a", *"+" * 8, "f")
    assert "first judge 1 flagged finding" in page.text("#message")
    page.press("r", "f", "x")
    assert saved("verdict") == [("accept",)] * 2


@in_report
@pytest.mark.parametrize(
    ("verdict", "signs", "shift_mm", "words"),
    [("accept", 1, (0, 0, 1000), "lies outside"), ("reject", (-1, -1, 1), 0, "in RAS")],
    ids=["outside", "ras"],
)
def test_misplaced_verdicts_are_refused_by_both(
    page, show, address, run, centre, tmp_path, saved, verdict, signs, shift_mm, words
):
    file = table(tmp_path / "a.csv", (PRONE, *centre * signs + shift_mm, verdict, "ann"))
    with pytest.raises(InputError, match=words):
        reviewed_findings(run, PRONE, read_verdicts(file))
    show(address)
    page.load(file)
    page.expect("#message", words)
    assert saved("verdict") == []


def random_case(rng):
    """Findings and several readers' rows, so close together that every part of the rule is used."""

    def size():
        return rng.choice([np.nan, 3, 6, 12, 30])

    centres = rng.uniform(0, 14, (rng.integers(4), 3)).round(1)
    columns = {"flagged": rng.random(len(centres)) < 0.6, "long_axis_mm": [size() for _ in centres]}
    marks = Marks.of("a", centres, diameters_mm=[size() for _ in centres], columns=columns)
    spots, rows = [*centres, rng.uniform(0, 14, 3)], []
    for reader in rng.choice(["ann", "Ann", "bo", "cy", "Consensus"], rng.integers(2, 8)).tolist():
        centre = spots[rng.integers(len(spots))] + rng.normal(0, rng.choice([0, 0.5, 3]), 3)
        given = {
            "corrected_long_mm": rng.choice([8.1, 10.1, 12]).item(),
            "corrected_type": rng.choice(["solid", "calcified"]).item(),
        }
        row = Verdict(
            "a",
            tuple(centre.round(3).tolist()),
            rng.choice(["accept", "accept", "accept", "reject", "unsure", ""]).item(),
            size().item(),
            reader=reader,
            comment="seen",
            added=rng.random() < 0.3,
            corrected={name: value for name, value in given.items() if rng.random() < 0.4},
            answers={"answer_cyst": rng.choice(["no", "enlarging"]).item()}
            if rng.random() < 0.3
            else {},
        )
        if rng.random() < 0.1:
            row = Verdict("a", None, "read", reader=reader)
        if not any(row.same_subject(other) for other in rows):
            rows.append(row)
    return Findings(**vars(marks)), [replace(row, time=str(n)) for n, row in enumerate(rows)]


def test_one_table_of_cases_goes_through_both_rules(page, tmp_path):
    rng = np.random.default_rng(0)
    cases = [random_case(rng) for _ in range(1500)]
    expected = [
        sorted(
            [-1 if d.finding is None else d.finding, list(d.lead.centre_mm), bool(d.dispute)]
            for d in reading_of(rows, findings).decisions
        )
        for findings, rows in cases
    ]
    given = []
    for found, rows in cases:
        sizes = {"diameter_mm": found.diameters_mm, "long_axis_mm": found.columns["long_axis_mm"]}
        findings = [
            {"centre": found.centres_mm[n].tolist(), "flagged": bool(found.flagged[n])}
            | {name: mm[n].item() for name, mm in sizes.items() if not np.isnan(mm[n])}
            for n in range(len(found))
        ]
        given.append([findings, [row.cells() for row in rows]])
    page.open(report(tmp_path, [entry(tmp_path, "a", chest_review())]).as_uri())
    on_page = page.script(
        "return arguments[0].map(([findings, all]) => placesOf(all, findings)"
        ".filter(({rows}) => rows.some((row) => JUDGEMENT.some((name) => row[name])))"
        ".map(({rows, finding}) => [findings.indexOf(finding), centreOf(leadOf(rows)),"
        " isDisputed(rows, all.filter((row) => row.verdict === 'read'))]))",
        given,
    )
    assert list(map(sorted, on_page)) == expected
    outcomes = {(finding >= 0, disputed) for case in expected for finding, _, disputed in case}
    assert len(outcomes) == 4


def test_a_row_on_a_finding_without_a_picture_is_not_shown_on_its_neighbour(page, tmp_path):
    review = json.loads(chest_review())
    centre = np.add(review["findings"][0]["centre"], (2, 0, 0)).tolist()
    review = {**review, "unpictured": [{"centre": centre}]}
    page.open(report(tmp_path, [entry(tmp_path, "a", json.dumps(review))]).as_uri())
    page.load(table(tmp_path / "rows.csv", ("a", *centre, "reject", "ann")))
    page.expect("#message", "Loaded 1 verdict")
    assert "Reject" not in verdicts_shown(page)


def test_a_typed_row_keeps_its_version_until_its_verdict_is_given_again(
    page, show, address, centre, tmp_path, saved
):
    show(address)
    page.fill("#reader", "ann")
    beside = np.add(centre, (4, 0, 0)).round(1)
    page.load(table(tmp_path / "rows.csv", (PRONE, *beside, "reject", "ann")))
    page.expect("#scan-status", "Give it again")
    page.click(FIRST_CARD)
    for key, version, x in (("c", "2", beside[0]), ("r", "3", centre[0]), ("z", "2", beside[0])):
        page.press(key)
        ((verdict, written, place),) = saved("verdict", "format_version", "coordX")
        assert (verdict, written) == ("reject", version)
        assert float(place) == pytest.approx(x, abs=0.01)
