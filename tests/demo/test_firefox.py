"""The main jobs in Firefox, behind a password. Playwright drives only its own build of it."""

import shlex
import zipfile
from contextlib import chdir

import numpy as np
import pytest
from PIL import Image
from selenium.common.exceptions import WebDriverException
from selenium.webdriver import ActionChains, Firefox, FirefoxOptions, FirefoxService, Keys
from selenium.webdriver.support.wait import WebDriverWait

from codeformer_evidential.cli import main
from codeformer_evidential.demo.server import serving
from codeformer_evidential.demo.settings import DemoSettings

# Unasked, it would look for updates, block lists and a captive portal.
OFFLINE = {"network.proxy.type": 0, "network.dns.disabled": True, "fission.autostart": False}


class Visitor:
    def __init__(self, driver, downloads):
        self.driver, self.downloads = driver, downloads

    def until(self, condition):
        return WebDriverWait(self.driver, 90, 0.1, [WebDriverException]).until(lambda _: condition())

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def type(self, selector, keys):
        self.until(lambda: self.find(selector).send_keys(str(keys)) or True)

    def click(self, selector):
        self.until(lambda: self.find(selector).click() or True)

    def reads(self, selector, text):
        self.until(lambda: text in (self.find(selector).get_property("value") or self.find(selector).text))

    def download(self, selector, pattern):
        def whole():
            files = [file for file in self.downloads.glob(pattern) if file.stat().st_size]
            return not any(self.downloads.glob("*.part")) and files

        self.click(selector)
        return self.until(whole)[0]


@pytest.fixture
def visitor(program, tmp_path):
    options = FirefoxOptions()
    options.binary_location = program("firefox-esr")
    options.add_argument("--headless")
    for name, value in (
        OFFLINE | {"browser.download.folderList": 2, "browser.download.dir": str(tmp_path)}
    ).items():
        options.set_preference(name, value)
    with Firefox(options, FirefoxService(program("geckodriver"))) as driver:
        driver.set_window_size(1100, 1100)
        yield Visitor(driver, tmp_path)


@pytest.mark.slow
def test_a_photo_an_audit_an_album_and_its_report(
    visitor, restorers, graded_weights, portrait, free_port, temporary, tmp_path
):
    Image.open(portrait).save(photo := tmp_path / "Zoë.png")
    weights = {str(graded_weights): restorers[str(graded_weights)]}
    with serving(weights, DemoSettings(port=free_port(), password="sesame")) as address:
        visitor.driver.get(address)
        visitor.type("[type=password]", f"sesame{Keys.ENTER}")
        visitor.type("#photo input", photo)
        visitor.reads("#message", "1 face found, 1 restored")
        visitor.type("#strength [type=range]", Keys.LEFT)
        visitor.click("[data-view=brush]")
        visitor.click("[value=protect_mask]")
        visitor.reads("#line", "--strength 0.99")
        visitor.driver.execute_script("canvas.scrollIntoView({ block: 'center' })")
        ActionChains(visitor.driver, 0).drag_and_drop_by_offset(visitor.find("#canvas"), 20, -90).perform()
        visitor.reads("#line", "--protect-mask")
        assert np.array(Image.open(visitor.download("#file-protect_mask", "*protect*")))[180, 153]
        result = visitor.download("#file-restored", "*restored.png")
        words = shlex.split(visitor.find("#line").get_property("value"))
        with chdir(tmp_path):
            assert main(words[words.index("restore") :]) == 0
        np.testing.assert_array_equal(
            Image.open(result), Image.open(tmp_path / "results/final_results/Zoë.png")
        )

        visitor.click("[role=tab][data-tab-id=audit]")
        visitor.type("#before input", photo)
        visitor.type("#after input", portrait)
        visitor.reads("#message", "1 face found, 1 audited")

        visitor.click("[role=tab][data-tab-id=album]")
        visitor.type("#photos input", f"{photo}\n{portrait}")
        visitor.click("#start-album")
        visitor.reads("#message", "Album 1")
        visitor.driver.refresh()
        visitor.reads("#message", "2 photos restored")
        zipfile.ZipFile(visitor.download("[data-do=zip]", "*.zip")).extractall(tmp_path / "album")
    visitor.driver.get((tmp_path / "album/report.html").as_uri())
    visitor.type("[name=search]", "zoe")
    visitor.driver.get("about:blank")
    visitor.driver.back()
    visitor.reads("#count", "1 of 2 files")
    visitor.reads("[name=search]", "zoe")
    visitor.until(lambda: visitor.find("figure.face img").get_property("naturalWidth") == 1024)
