"""Drive Chromium or Firefox as a reader would, for tests and benchmarks."""

import os
import shutil
import time
from base64 import b64decode
from io import BytesIO

import numpy as np
from PIL import Image
from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from selenium.webdriver.common.by import By
from selenium.webdriver.support import expected_conditions, wait
from selenium.webdriver.support.select import Select

os.environ |= {"SE_OFFLINE": "true", "SE_AVOID_STATS": "true"}

PROGRAMS = {"chromium": ("chromium", "chromedriver"), "firefox": ("firefox-esr", "geckodriver")}
CHROMIUM_FLAGS = [
    "--headless",
    "--no-sandbox",  # which a container's root needs
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-extensions",
    "--disable-software-rasterizer",
    "--disable-features=SpareRendererForSitePerProcess,BackForwardCache",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "dom.ipc.processPrelaunch.enabled": False,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "browser.download.folderList": 2,
    "browser.download.alwaysOpenPanel": False,
}


def is_installed(name):
    return all(map(shutil.which, PROGRAMS[name]))


class Browser:
    """Neither browser can look up a host, so nothing but 127.0.0.1 is ever reached."""

    def __init__(self, name, downloads):
        program, driver = map(shutil.which, PROGRAMS[name])
        self.downloads = downloads
        if name == "chromium":
            options = webdriver.ChromeOptions()
            options.arguments.extend(CHROMIUM_FLAGS)
            wishes = {
                "download.default_directory": str(downloads),
                "profile.default_content_setting_values.automatic_downloads": 1,
            }
            options.add_experimental_option("prefs", wishes)
            start, service = webdriver.Chrome, webdriver.ChromeService(driver)
        else:
            options = webdriver.FirefoxOptions()
            options.add_argument("-headless")
            options.preferences.update(FIREFOX_PREFERENCES)
            options.set_preference("browser.download.dir", str(downloads))
            start, service = webdriver.Firefox, webdriver.FirefoxService(driver)
        options.binary_location = program
        self.driver = start(options=options, service=service)
        self.script = self.driver.execute_script
        self.resize(1366, 768)

    def resize(self, width, height):
        """Give the page itself this size."""
        self.driver.set_window_size(width, height)
        inner = self.script("return [innerWidth, innerHeight]")
        self.driver.set_window_size(2 * width - inner[0], 2 * height - inner[1])

    def until(self, condition, seconds=30):
        end = time.monotonic() + seconds
        while not (result := condition()):
            if time.monotonic() > end:
                raise TimeoutError(f"the page says {self.text('#message')!r}")
            time.sleep(0.03)
        return result

    def open(self, address):
        if self.driver.current_url.startswith(address.partition("#")[0]):
            self.driver.get("about:blank")  # or else only the fragment would change
        self.driver.get(address)
        self.until(lambda: self.text("#scan-id"))
        self.settle()

    def settle(self):
        """Wait until the pictures are drawn and the verdicts are saved."""
        self.until(
            lambda: self.script(
                "return !document.querySelector('[aria-busy=true], #saved.flagged')"
            )
        )

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        """Of the elements that are not hidden, with a space between their parts."""
        return self.script(
            "const words = e => e.children.length && !e.matches('p, small, h1')"
            " ? [...e.children].map(words).filter(Boolean).join(' ') : e.textContent;"
            "return [...document.querySelectorAll(arguments[0])]"
            ".filter(e => !e.closest('[hidden]')).map(words)",
            selector,
        )

    def text(self, selector):
        return " ".join(self.texts(selector))

    def expect(self, selector, words):
        self.until(lambda: words in self.text(selector))

    def actions(self):
        return ActionChains(self.driver, duration=0)

    def press(self, *keys):
        self.actions().send_keys(*keys).perform()
        self.settle()

    def click(self, selector):
        self.actions().click(self.find(selector)).perform()
        self.settle()

    def fill(self, selector, text):
        field = self.find(selector)
        self.script("arguments[0].focus(); arguments[0].select()", field)
        self.press(text or webdriver.Keys.BACKSPACE, webdriver.Keys.ENTER)

    def value(self, selector):
        return self.find(selector).get_property("value")

    def focused(self):
        return self.script("return document.activeElement.id")

    def new_tab(self):
        """Gives the handle of the tab that is left."""
        left = self.driver.current_window_handle
        self.driver.switch_to.new_window("tab")
        return left

    def to_tab(self, handle):
        """A headless browser tells no tab that it has come to the front, so this does."""
        self.driver.switch_to.window(handle)
        self.script("dispatchEvent(new Event('focus'))")

    def choose(self, selector, text):
        Select(self.find(selector)).select_by_visible_text(text)
        self.settle()

    def answer(self, text=None, *, accept=True):
        """Wait for the page's question, and give its words."""
        question = wait.WebDriverWait(self.driver, 30, 0.02).until(
            expected_conditions.alert_is_present()
        )
        words = question.text
        if text is not None:
            question.send_keys(text)
        question.accept() if accept else question.dismiss()
        return words

    def frame(self, pane):
        return self.script(
            "return document.querySelector(`#${arguments[0]} canvas`).getBoundingClientRect()"
            ".toJSON()",
            pane,
        )

    def pixels(self, pane):
        url = self.script(f"return document.querySelector('#{pane} canvas').toDataURL()")
        return np.asarray(Image.open(BytesIO(b64decode(url.split(",")[1]))))[..., :3].astype(int)

    def point(self, pane, *places, button=None):
        """Move through (x, y) places on a pane, with a mouse button held if one is given."""
        frame, actions = self.frame(pane), self.actions()
        mouse = actions.w3c_actions.pointer_action
        for number, (x, y) in enumerate(places):
            mouse.move_to_location(round(frame["x"] + x), round(frame["y"] + y))
            if button is not None and not number:
                mouse.pointer_down(button)
        if button is not None:
            mouse.pointer_up(button)
        actions.perform()
        self.settle()

    def wheel(self, pane, pixels):
        origin = ScrollOrigin.from_element(self.find(f"#{pane} canvas"))
        self.actions().scroll_from_origin(origin, 0, pixels).perform()

    def load(self, path):
        self.find("#load-file").send_keys(str(path))

    def download(self, path, reader=None):
        file = self.downloads / "verdicts.csv"
        self.actions().send_keys("s").perform()
        if reader is not None:
            self.answer(reader)
        self.until(lambda: list(self.downloads.iterdir()) == [file] and file.stat().st_size)
        return shutil.move(file, path)

    def fault(self):
        """A script's error or a breach of the page's policy, such as a request to another site."""
        return self.script("return document.body.dataset.fault")
