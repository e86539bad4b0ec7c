import os
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
from hypothesis import settings

from codeformer_evidential import Restorer
from codeformer_evidential.data.pairs import list_faces, read_face
from codeformer_evidential.models import TINY, Checkpoint, CodeFormer, save_checkpoint
from codeformer_evidential.restore import restorer

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session", autouse=True)
def with_reference():
    """The bundled network maps the results of `tiny_weights` only inside this: it is slow beside them."""
    real = restorer._reference_for
    with patch.object(restorer, "_reference_for", lambda model: None):
        yield lambda: patch.object(restorer, "_reference_for", real)


@pytest.fixture(scope="session")
def data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder


@pytest.fixture(scope="session")
def portrait():
    """A damaged public-domain photo with one face."""
    return ROOT / "examples" / "grace-hopper.jpg"


@pytest.fixture(scope="session")
def reader_gone():
    """Inside it, output and errors go to pipes that nobody reads any more, as after `2>&1 | head`."""

    def broken_pipe():
        reading, writing = os.pipe()
        os.close(reading)
        return os.fdopen(writing, "w", buffering=1)

    @contextmanager
    def redirected():
        with broken_pipe() as out, broken_pipe() as errors, redirect_stdout(out), redirect_stderr(errors):
            yield

    return redirected


@pytest.fixture(scope="session")
def tiny_weights(tmp_path_factory):
    """An untrained checkpoint that runs in milliseconds, for tests that do not judge the picture."""
    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("weights") / "tiny.safetensors"
    save_checkpoint(Checkpoint(tensors=CodeFormer(TINY).state_dict(), architecture=TINY), path)
    return path


@pytest.fixture(scope="session")
def bundled():
    return Restorer()


@pytest.fixture(scope="session")
def clean_face(data):
    """Gives the n-th of the FFHQ faces that the bundled network was not trained on."""
    paths = list_faces(data / "ffhq" / "calibration")
    return lambda number: read_face(paths[number])
