"""Each of a reader's answers, from the browser to a report's tables and pages."""

import csv

import numpy as np

import ctsieve
from tests.review.server.builders import FIRST, IDS, SECOND, in_chromium, place_shown


def answer(page, part, **menus):
    if not page.find(f"#{part}-answers").get_property("open"):
        page.click(f"#{part}-answers summary")
    for name, text in menus.items():
        page.choose(f"#{part}-{name}", text)


def choose_second(page):
    page.click("#findings button:nth-child(1)")
    if not np.allclose(place_shown(page), SECOND, atol=3):
        page.click("#findings button:nth-child(2)")


@in_chromium
def test_each_answer_reaches_the_tables_and_the_page(page, show, serve, run, made, tmp_path):
    served, standalone = serve().address, (run.folder / "report.html").as_uri()
    show(served, "prone")
    answer(page, "nodule", suspicious="Yes", lobe="LLL")
    choose_second(page)
    answer(page, "nodule", benign_calcium="Yes")
    answer(page, "exam", significant="Yes")
    assert page.text("#nodule-answers-given") == "Benign calcium: Yes"
    show(served, "quiet")
    answer(page, "exam", infection="Yes")

    show(standalone, "flipped")
    page.fill("#reader", "bo")
    answer(page, "nodule", cyst="Wall or chambers grow")
    choose_second(page)
    page.fill("#corrected_long_mm", "9")
    answer(page, "nodule", juxtapleural="Yes")
    show(standalone, "tilted")
    answer(page, "nodule", infection="Yes")
    answer(page, "exam", category="4B")
    page.download(run.folder / "verdicts/bo.csv")

    report = ctsieve.report(run.folder, tmp_path / "report", model=made / "model")

    def rows(table, name):
        with (report.folder / f"{table}.csv").open(encoding="utf-8-sig", newline="") as file:
            return [row for row in csv.DictReader(file) if row["seriesuid"] == IDS[name]]

    def nodule(name, centre):
        row = min(rows("nodules", name), key=lambda row: abs(float(row["coordX"]) - centre[0]))
        assert row["category_by"] == "reader" and row["reader_answers"] in text_of(row)
        return row["category"], row["reader_answers"], row["lobe_by"] == "reader" and row["lobe"]

    def exam(name, words):
        (row,) = rows("exams", name)
        assert words in text_of(row) and f"Read by {row['readers']}" in text_of(row)
        return row["category"], row["modifier"], row["category_by"], row["readers"]

    def text_of(row):
        page.driver.get(report.pages[row["patient_id"]].as_uri())
        return page.script("return document.body.innerText")

    assert nodule("prone", FIRST) == ("4X", "lobe LLL; suspicious", "LLL")
    assert nodule("prone", SECOND) == ("1", "benign calcium", False)
    assert nodule("flipped", FIRST) == ("4B", "growing-wall cyst", False)
    assert nodule("flipped", SECOND) == ("2", "juxtapleural node", False)
    assert nodule("tilted", FIRST) == ("0", "infection", False)
    assert exam("prone", "4X with modifier S") == ("4X", "S", "reader", "ann")
    assert exam("quiet", "The exam shows infection") == ("0", "", "reader", "ann")
    assert exam("tilted", "final category 4B") == ("4B", "", "reader", "bo")
