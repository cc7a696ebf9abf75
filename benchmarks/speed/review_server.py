"""How quickly `ctsieve review` opens and scrolls in a browser, on a phantom of 300 slices."""

import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.speed.row import Row
from ctsieve.batch.detect import run_scans
from ctsieve.batch.folder import INDEX, INFO
from ctsieve.batch.run import open_run
from ctsieve.geometry.resampling import rescaled
from ctsieve.phantoms import make_phantom
from ctsieve.store.records import RUN
from tests import browsers
from tests.dicom_files import write_series

SHAPE = (300, 512, 512)
MANY, SCROLLED = 1000, 250

# Each resolves to seconds. The first counts from the start of the navigation.
SHOWN = """
const [wanted, done] = arguments;
const look = () => document.querySelector("#axial .place").textContent.includes(wanted)
  ? done(performance.now() / 1000) : requestAnimationFrame(look);
look();
"""
SCROLL = """
const [count, done] = arguments, start = performance.now();
const place = document.querySelector("#axial .place");
let shown = place.textContent, left = count;
const press = () =>
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowDown", bubbles: true }));
const watcher = new MutationObserver(() => {
  if (place.textContent === shown) return;
  shown = place.textContent;
  if (--left) return press();
  watcher.disconnect();
  done((performance.now() - start) / 1000);
});
watcher.observe(place, { childList: true });
press();
"""


def run(work: Path) -> list[Row]:
    scan = make_phantom("lung-nodule", 0).source
    scan = rescaled(scan, scan.spacing_mm * scan.hu.shape / np.array(SHAPE))
    run_scans([write_series(replace(scan, id="chest"), work / "scan")], work / "one")
    many = repeated(work / "one", work / "many", MANY)
    rows = []
    for name in filter(browsers.is_installed, browsers.PROGRAMS):
        page = browsers.Browser(name, work)
        try:
            rows += in_browser(page, name.capitalize(), work / "one", many)
        finally:
            page.driver.quit()
    return rows


def repeated(folder: Path, copy: Path, count: int) -> Path:
    """A run that lists one scan under many ids. The server reads it anew for each."""
    run = open_run(shutil.copytree(folder, copy))
    (entry,), (result,) = run.info["scans"], run.index["results"].values()
    ids = [f"scan-{number:04d}" for number in range(count)]
    RUN.write(copy / INFO, run.info | {"scans": [entry | {"id": name} for name in ids]})
    RUN.write(copy / INDEX, run.index | {"results": dict.fromkeys(ids, result)})
    return copy


@contextmanager
def served(folder: Path):
    """The server's address, and the seconds that it took to print that."""
    start = time.perf_counter()
    words = [sys.executable, "-m", "ctsieve", "review", folder, "--no-browser", "--port", "0"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            yield process.stdout.readline().decode().strip(), time.perf_counter() - start
        finally:
            process.terminate()


def in_browser(page, name: str, one: Path, many: Path) -> list[Row]:
    """The page is opened the moment that a new server prints its address."""
    driver = page.driver
    driver.set_script_timeout(120)
    with served(one) as (address, _):
        driver.get(address)
        first, whole = (driver.execute_async_script(SHOWN, words) for words in ("z", "Image"))
        page.press(browsers.webdriver.Keys.HOME)
        seconds = driver.execute_async_script(SCROLL, SCROLLED)
        driver.get("about:blank")
    with served(many) as (address, starting):
        driver.get(address)
        opened = driver.execute_async_script(SHOWN, "z")
        assert len(page.texts("#scans .id")) == MANY
        driver.get("about:blank")
    return [
        Row(f"{name}: first picture; first whole slice", f"{first:.2f} s; {whole:.2f} s"),
        Row(f"{name}: scrolling through unseen slices", f"{SCROLLED / seconds:.0f} slices/s"),
        Row(
            f"{name}: a run of {MANY:,} scans, to its address; from there to its first picture",
            f"{starting:.2f} s; {opened:.2f} s",
        ),
    ]
