"""What was written against 2aa9e01, or stored by it. That commit wrote the files beside this one."""

import json
import lzma
import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from codeformer_evidential import Restorer, Settings
from codeformer_evidential.cli import main
from codeformer_evidential.media import read_picture

HERE = Path(__file__).parent
RELEASED = json.loads((HERE / "interface.json").read_text())
TODAY = runpy.run_path(str(HERE / "describe.py"))


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_every_flag_and_choice_is_still_taken(command):
    flags = TODAY["flags"](command)
    for flag, choices in RELEASED["flags"][command].items():
        assert not flags[flag] or set(choices) <= set(flags[flag]), flag


def test_every_export_still_takes_its_arguments():
    signatures = dict(TODAY["signatures"]())
    for name, (placed, named) in RELEASED["signatures"].items():
        now_placed, now_named = signatures[name]
        bare = [[each.rstrip("!") for each in names] for names in (placed, named, now_placed, now_named)]
        assert bare[2][: len(placed)] == bare[0] and set(bare[1]) <= {*bare[2], *bare[3]}, name
        assert {each for each in now_placed + now_named if "!" in each} <= {*placed, *named}, name


def test_the_errors_keep_their_module():
    from codeformer_evidential.errors import InputError

    with pytest.raises(InputError):
        read_picture(HERE / "missing.png")


def test_the_stages_still_add_up_to_restore(tiny_weights, portrait):
    restorer, memo = Restorer(tiny_weights, detection_model="yuface"), {}
    plan = restorer.locate(portrait, Settings())
    (restoration,) = restorer.infer(plan, memo)
    result = restorer.restore(portrait)
    np.testing.assert_array_equal(restorer.compose(plan, [restoration]).image, result.image)
    ((draft, _, _),) = restorer.drafts([plan.faces[0].crop], Settings(), memo)
    np.testing.assert_array_equal(draft.blended(), restoration.restored)
    assert restoration.assessment.score == result.faces[0].risk_score and len(memo) == 1


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    """Its weights repeat, so that they pack small."""
    path = tmp_path_factory.mktemp("released") / "calibrated.safetensors"
    path.write_bytes(lzma.decompress((HERE / "calibrated.safetensors.xz").read_bytes()))
    return path


RAMP = (np.indices((512, 512, 3)).sum(0) % 256).astype(np.uint8)


def test_a_calibration_of_format_1_gives_the_same_maps(calibrated):
    (face,) = (
        Restorer(calibrated, precision="float32").restore(RAMP, has_aligned=True, keep_sharp=False).faces
    )
    expected = json.loads((HERE / "calibrated.json").read_text())
    assert face.grade == expected.pop("grade")
    for name, values in expected.items():
        np.testing.assert_allclose(np.ravel(getattr(face, name))[::1001], values, rtol=2e-3)


def keys_of(value, path=""):
    if isinstance(value, dict):
        return {key for name, each in value.items() for key in keys_of(each, f"{path}/{name}")} | {path}
    return keys_of(value[0], path) if isinstance(value, list) and value else {path}


def test_an_evaluation_still_has_every_key(calibrated, tmp_path):
    (tmp_path / "faces").mkdir()
    Image.fromarray(RAMP).save(tmp_path / "faces/a.png")
    arguments = "--clean", tmp_path / "faces", "--weights", calibrated, "--json", tmp_path / "new.json"
    assert main(["evaluate", *map(str, arguments), "--probes"]) == 0
    released = set((HERE / "evaluation-keys.txt").read_text().split())
    assert released - keys_of(json.loads((tmp_path / "new.json").read_text())) == set()
