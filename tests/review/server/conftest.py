import json
import shutil
import threading
from contextlib import ExitStack, suppress

import numpy as np
import pytest

from ctsieve import InputError
from ctsieve.batch.run import open_run
from ctsieve.review.server.app import Review
from ctsieve.review.server.listening import listen
from ctsieve.verdicts import read_verdicts
from tests.review.page.builders import run_data
from tests.review.server.builders import FIRST, IDS, write_run


@pytest.fixture(scope="session")
def made(tmp_path_factory):
    """A folder with `scans`, the `model` and their `run`. Tests leave it as it is."""
    return write_run(tmp_path_factory.mktemp("review"))


@pytest.fixture
def run(made, tmp_path):
    return open_run(shutil.copytree(made / "run", tmp_path / "run"))


@pytest.fixture
def serve(run, made):
    """Serve the run from a thread of this process. Gives the listener."""
    with ExitStack() as servers:

        def start(reader="ann", **options):
            listener = listen(0)
            server = listener.server(Review(run, reader=reader, model=made / "model", **options))
            thread = threading.Thread(target=server.run, args=[[listener.socket]])
            thread.start()
            servers.callback(thread.join)
            servers.callback(setattr, server, "should_exit", True)
            return listener

        yield start


@pytest.fixture(scope="session", params=["chromium", "firefox"])
def browser(request, tmp_path_factory):
    browsers = pytest.importorskip("tests.browsers", reason="needs selenium")
    if not browsers.is_installed(request.param):
        pytest.skip(f"needs {' and '.join(browsers.PROGRAMS[request.param])} on PATH")
    started = browsers.Browser(request.param, tmp_path_factory.mktemp("downloads"))
    yield started
    started.driver.quit()


@pytest.fixture
def page(browser):
    """The browser. A script's error or a breach of the page's policy fails the test."""
    yield browser
    fault = browser.fault()
    for tab in browser.driver.window_handles[:0:-1]:
        browser.driver.switch_to.window(tab)
        fault = fault or browser.fault()
        browser.driver.close()
    browser.driver.switch_to.window(browser.driver.window_handles[0])
    fault = fault or browser.fault()
    browser.script("try { localStorage.clear() } catch {}")
    browser.driver.get("about:blank")
    assert fault is None


@pytest.fixture
def show(page, run):
    """Open a page at a scan, with the finding that is nearest to the first nodule chosen."""

    def at(address, name="prone"):
        scans = run_data(run.folder / "report.html")["scans"]
        number = [scan["id"] for scan in scans].index(IDS[name])
        apart = [np.linalg.norm(each["centre"] - FIRST) for each in scans[number]["findings"]]
        page.open(f"{address}#scan={number + 1}&finding={np.argmin(apart) + 1}")

    return at


@pytest.fixture(params=["report.html", "server"])
def address(request, run, serve):
    return serve().address if request.param == "server" else (run.folder / "report.html").as_uri()


@pytest.fixture
def saved(page, run):
    """Some cells of each row that is stored, on the disk or in the browser, in order."""

    def cells(*columns):
        rows = []
        if page.driver.current_url.startswith("file"):
            texts = page.script("return Object.values(localStorage)")
            rows = [json.loads(text) for text in texts if text.startswith("{")]
        with suppress(InputError):
            rows += [r.cells() for each in read_verdicts(run.folder).by_scan.values() for r in each]
        said = [row for row in rows if row.keys() & {"verdict", "comment"}]
        return sorted(tuple(row.get(name, "") for name in columns) for row in said)

    return cells
