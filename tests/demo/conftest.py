import math
import os
import shutil
import socket
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from codeformer_evidential import Restorer
from codeformer_evidential.demo.server import serving
from codeformer_evidential.demo.settings import DemoSettings
from codeformer_evidential.models import load_checkpoint, save_checkpoint
from codeformer_evidential.risk.calibration import Calibration
from codeformer_evidential.risk.head import RiskHead
from codeformer_evidential.risk.ood import OodNetwork


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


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
            page.route(lambda url: not url.startswith((address, "file:")), only_ours)
            page.on("console", lambda entry: entry.type == "error" and faults.append(entry.text))
            page.on("pageerror", lambda error: faults.append(error))
            page.goto(address)
            yield page
            assert faults == []

    return visiting


@pytest.fixture(scope="session")
def free_port():
    def find():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            return listener.getsockname()[1]

    return find


@pytest.fixture(scope="session")
def graded_weights(tiny_weights):
    """A calibration that gives every face a risk of 20, and a warning."""
    head = RiskHead()
    with torch.no_grad():
        for parameter in head.parameters():
            parameter.zero_()
        head.direct.bias += math.log(20) - 2
    calibration = Calibration(
        head=head, familiarity=OodNetwork(), level=0.9, bound_factor=2.0, strange_above=-1e9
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


@pytest.fixture(scope="session")
def couple(portrait, tmp_path_factory):
    """Two faces: one in each half."""
    left, photo = Image.open(portrait), Image.new("RGB", (614, 360))
    photo.paste(left)
    photo.paste(left.transpose(Image.Transpose.FLIP_LEFT_RIGHT), (307, 0))
    photo.save(path := tmp_path_factory.mktemp("photos") / "Tom & Ånn's (1950).png")
    return path
