"""The names that the docs show keep working, because the docs' own examples are run."""

import re
import shlex
import shutil
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import codeformer_evidential
from codeformer_evidential import cli

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path.read_text("utf-8") for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
# The tests of the demo and of the export run these.
ELSEWHERE = "gradio_client", "onnxruntime"


def examples(language, text):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.fixture
def home(tmp_path, monkeypatch, portrait, tiny_weights):
    """A folder with small stand-ins for the files that the examples name."""
    monkeypatch.chdir(tmp_path)
    Path("examples").mkdir()
    with Image.open(portrait) as photo:
        for name in "examples/grace-hopper.jpg", "scan.tif", "photo.jpg", "grey.jpg":
            photo.resize((128, 160)).save(name)
    Image.fromarray(np.pad(np.ones((8, 8), bool), ((56, 96), (60, 60)))).save("holes.png")
    shutil.copytree(ROOT / "weights/repair", "my-weights")
    tensors = import_module("safetensors.torch").load_file(tiny_weights)
    for task in "inpainting", "colorization":
        import_module("torch").save({"params_ema": tensors}, f"codeformer_{task}.pth")


@pytest.mark.slow
@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if examples("python", text)])
def test_the_python_examples_run(home, page):
    names = {"Restorer": codeformer_evidential.Restorer}
    for code in examples("python", PAGES[page]):
        compiled = compile(code, page, "exec")
        if not any(module in code for module in ELSEWHERE):
            exec(compiled, names)


def commands():
    for text in PAGES.values():
        for line in "".join(examples("sh", text)).replace("\\\n", " ").splitlines():
            if call := re.match(r"(?:\S*/)?codeformer-evidential (\w[^|>&;]*)", line):
                yield call[1]


@pytest.mark.parametrize("command", sorted(set(commands())))
def test_the_commands_are_understood(command, monkeypatch):
    words = shlex.split(command, comments=True)
    monkeypatch.setattr(
        import_module(f"{cli.__name__}.{cli._SHARED.get(words[0], words[0])}"), "run", lambda arguments: 42
    )
    assert cli.main(words) == 42


EXPORTS = {
    "": "CodeFormerError Face Restorer Result Settings face_heatmap photo_heatmap",
    ".batch": "Outcome OutputSettings Summary VideoSettings audit_folder read_manifest restore_folder",
    ".evidential": "ACTIVATIONS Activation Opinion ReadOut annealed blend_codes evidence evidential_loss "
    "log_evidence softmax_loss vacuity_loss",
    ".media": "PICTURE_SUFFIXES Metadata Picture Provenance as_picture count_pixels encode_picture "
    "read_picture write_picture",
}


@pytest.mark.parametrize("package", EXPORTS)
def test_what_the_docs_call_supported_is_still_exported(package):
    module = import_module(f"codeformer_evidential{package}")
    assert [name for name in EXPORTS[package].split() if not hasattr(module, name)] == []
