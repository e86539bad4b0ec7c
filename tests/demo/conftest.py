import math
import os
import re
import shutil
import socket
import sys
import sysconfig
import tempfile
import threading
from contextlib import contextmanager, nullcontext
from itertools import count
from pathlib import Path

import pytest
import torch
from PIL import Image, ImageFilter
from playwright.sync_api import expect, sync_playwright

from codeformer_evidential import Restorer
from codeformer_evidential.demo.server import serving
from codeformer_evidential.demo.settings import DemoSettings
from codeformer_evidential.faces.preparation import PreparationNetwork
from codeformer_evidential.models import load_checkpoint, save_checkpoint
from codeformer_evidential.risk.calibration import Calibration
from codeformer_evidential.risk.head import RiskHead
from codeformer_evidential.risk.ood import OodNetwork


def needed(found, name):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return found


@pytest.fixture(scope="session")
def program():
    """Finds one on the PATH, or beside this Python."""
    places = os.pathsep.join([os.environ["PATH"], sysconfig.get_path("scripts"), "/usr/sbin"])
    return lambda name: needed(shutil.which(name, path=places), name)


@pytest.fixture(scope="module")
def browser(program):
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=["--disable-gpu"])


@pytest.fixture(scope="session")
def serious_faults():
    """What axe-core finds in a page. `npm install --prefix .venv axe-core` installs it."""
    script = Path(sys.prefix, "node_modules/axe-core/axe.min.js")
    needed(script.exists(), "axe-core")

    def find(page):
        if not page.evaluate("'axe' in window"):
            page.evaluate(script.read_text(encoding="utf-8"))
        found = page.evaluate("axe.run({ resultTypes: ['violations'] }).then((all) => all.violations)")
        serious = (fault for fault in found if fault["impact"] in ("serious", "critical"))
        return [(fault["id"], node["html"][:200]) for fault in serious for node in fault["nodes"]]

    return find


@pytest.fixture(scope="module")
def visit(browser):
    """Opens a page. On leaving, it must have logged no error and asked for nothing from elsewhere."""

    @contextmanager
    def visiting(address, **options):
        faults = []

        def only_ours(route):
            faults.append(route.request.url)
            route.abort()

        with browser.new_page(**options) as page:
            page.set_default_timeout(60_000)
            page.route(re.compile(f"^(?!{re.escape(address)}|file:)"), only_ours)
            page.on("console", lambda entry: entry.type == "error" and faults.append(entry.text))
            page.on("pageerror", lambda error: faults.append(error))
            page.goto(address)
            yield page
            assert [fault for fault in faults if "ERR_INTERNET_DISCONNECTED" not in str(fault)] == []

    return visiting


@pytest.fixture(scope="session")
def free_port():
    def find():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            return listener.getsockname()[1]

    return find


@pytest.fixture(scope="session")
def graded_weights(tiny_weights):
    """A calibration that gives every face a high risk, a low likeness and a warning."""
    head, preparation = RiskHead(), PreparationNetwork()
    with torch.no_grad():
        for parameter in (*head.parameters(), *preparation.parameters()):
            parameter.zero_()
        head.direct.bias += torch.tensor([math.log(20) - 2, math.log(20) - 2, 2] * 2)
    calibration = Calibration(
        head=head, familiarity=OodNetwork(), preparation=preparation, bound_factor=2.0, strange_above=-1e9
    )
    path = tiny_weights.with_name("graded.safetensors")
    save_checkpoint(calibration.stored_in(load_checkpoint(tiny_weights)), path)
    return path


@pytest.fixture(scope="session")
def restorers(tiny_weights, graded_weights):
    return {str(path): Restorer(path, device="cpu") for path in (tiny_weights, graded_weights)}


@pytest.fixture(scope="session")
def restorer(restorers, tiny_weights):
    return restorers[str(tiny_weights)]


@pytest.fixture(scope="module")
def temporary(tmp_path_factory):
    """The system's temporary folder, as this module's demos see it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("system")))
        yield Path(tempfile.tempdir)


@pytest.fixture(scope="module")
def address(restorers, free_port, temporary):
    with serving(restorers, DemoSettings(port=free_port(), max_upload_mb=2, max_megapixels=1)) as address:
        yield address


@pytest.fixture
def held(restorer, monkeypatch):
    """Inside it, the network finishes only so many more faces, and the others wait."""

    @contextmanager
    def holding(free=0):
        def decode(*arguments):
            if next(calls) >= free:
                released.wait(120)
            return real(*arguments)

        real, calls, released = restorer.runtime.decode, count(), threading.Event()
        with monkeypatch.context() as patch:
            # The runtime's lock would keep the free faces waiting too.
            patch.setattr(restorer.runtime, "_lock", nullcontext())
            patch.setattr(restorer.runtime, "decode", decode)
            try:
                yield
            finally:
                released.set()

    return holding


@pytest.fixture(scope="session")
def couple(portrait, tmp_path_factory):
    """Two faces: one in each half. The detector is less sure of the left."""
    left, photo = Image.open(portrait), Image.new("RGB", (614, 360))
    photo.paste(left.filter(ImageFilter.GaussianBlur(4)))
    photo.paste(left.transpose(Image.Transpose.FLIP_LEFT_RIGHT), (307, 0))
    photo.save(path := tmp_path_factory.mktemp("photos") / "Tom & Ånn's (1950).png")
    return path
