import shutil

import pytest

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with playwright.sync_playwright() as driver:
        launched = driver.chromium.launch(executable_path=chromium, args=QUIET)
        yield launched.new_context(viewport={"width": 1100, "height": 700}, offline=True)
        launched.close()


@pytest.fixture
def page(browser):
    """A tab that fails its test on a script error, a breach of policy or a network request."""
    tab, faults = browser.new_page(), []
    tab.on("pageerror", lambda error: faults.append(str(error)))
    tab.on("console", lambda note: "Security Policy" in note.text and faults.append(note.text))
    tab.on("request", lambda sent: sent.url.startswith("http") and faults.append(sent.url))
    yield tab
    tab.close()
    assert faults == []
