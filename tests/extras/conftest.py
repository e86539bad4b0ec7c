from urllib.error import URLError

import cv2
import numpy as np
import pytest
from PIL import Image

from codeformer_evidential import Restorer
from codeformer_evidential.core import weights as downloads


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    def refuse(*_, **__):
        raise URLError("offline")

    monkeypatch.setattr(downloads, "urlopen", refuse)
    monkeypatch.setenv(downloads.CACHE_VARIABLE, str(tmp_path / "cache"))


@pytest.fixture
def restorer(tiny_weights):
    return Restorer(tiny_weights, device="cpu", precision="float32")


@pytest.fixture(scope="session")
def photo(portrait):
    """Odd in both sides, with one face."""
    return cv2.resize(np.array(Image.open(portrait).convert("RGB")), (101, 127), interpolation=cv2.INTER_AREA)
