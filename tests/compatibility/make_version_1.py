"""Write version-1.tar.xz, in a checkout of c5c973b. See README.md."""

import json
import shutil
from dataclasses import replace

from ctsieve.io.datasets import write_dataset
from making import TINY, command, make, phantom
from playwright.sync_api import sync_playwright
from tests.reports.review.conftest import QUIET

import ctsieve
from tests.dicom_files import write_series

IDLE = "() => !document.querySelector('[aria-busy=true]:not([hidden])')"


def judge(home):
    """Accept the first finding of three scans and reject the third, in the page itself."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page(offline=True)
        page.goto((home / "run/report.html").as_uri())
        with page.expect_download() as download:
            for key in [*["a", "ArrowRight", "ArrowRight", "r", "n"] * 3, "s"]:
                page.wait_for_function(IDLE)
                page.keyboard.press(key)
        download.value.save_as(home / "verdicts.csv")


def fill(home):
    cases = [phantom(number) for number in range(5)]
    write_dataset(home / "dataset", cases)
    without_list = ctsieve.Dataset(tuple(replace(case, candidates=None) for case in cases))
    ctsieve.train(without_list, output=home / "model", settings=TINY)
    write_series(phantom(5).source, home / "dicom")
    command(home, "detect dataset --model model -o run --fp-per-scan 8")
    command(home, "detect dicom --model model -o dicom-run --fp-per-scan 8")
    for number in (1, 2):
        line = "score dataset --candidates dataset/candidates.csv --model model"
        command(home, f"{line} --shard {number}/2 -o shard-{number}")
    command(home, "merge shard-1 shard-2 -o merged")
    reference = {"annotations": home / "dataset/annotations.csv", "scans": home / "dataset"}
    figures = ctsieve.evaluate(home / "run", **reference, resamples=0).as_dict()
    (home / "evaluation.json").write_text(json.dumps(figures))
    judge(home)
    everyone = ctsieve.Dataset(tuple(replace(case, split="") for case in cases[:4]), "dataset")
    ctsieve.run_study(everyone, output=home / "study", settings=TINY, folds=2, resamples=10)


if __name__ == "__main__":
    make(fill)
