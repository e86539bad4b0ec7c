"""Maps for results that our calibration was not fitted to: other weights', and other tools'."""

import shutil

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from skimage import data as samples

from codeformer_evidential import CodeFormerError, Restorer
from codeformer_evidential.batch import audit_folder, read_manifest, restore_folder
from codeformer_evidential.cli import main
from codeformer_evidential.core.filters import as_planes

SHARP = samples.astronaut()[:300, 60:400]
SOFT = cv2.GaussianBlur(SHARP, (0, 0), 1.2)


@pytest.mark.slow
def test_swapped_eyes_are_the_brightest_part_and_cost_likeness(bundled, clean_face):
    clean = clean_face(0)
    swapped, before = clean.copy(), cv2.resize(clean, (128, 128), interpolation=cv2.INTER_AREA)
    swapped[215:265, 150:360] = clean_face(3)[215:265, 150:360]
    true, false = (bundled.audit(before, after, has_aligned=True).faces[0] for after in (clean, swapped))
    row, column = divmod(cv2.blur(false.risk, (5, 5)).argmax(), 128)
    assert 215 < 4 * row < 265 and 150 < 4 * column < 360 and false.risk_score > 1.3 * true.risk_score
    np.testing.assert_array_equal(false.restored, swapped)


@pytest.mark.slow
def test_a_folder_is_paired_by_name_and_what_does_not_pair_gets_no_grade(bundled, tmp_path, capsys):
    files = {
        "before/a/1.jpg": SOFT, "after/a/1.PNG": cv2.resize(SHARP[10:, 20:], None, fx=2, fy=2),
        "before/other.png": SOFT, "after/other.png": samples.coffee(),
        "before/alone.png": SOFT, "after/stray.png": SHARP,
        "before/twice.png": SOFT, "after/twice.jpg": SHARP, "after/twice.webp": SHARP,
    }  # fmt: skip
    for name, pixels in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / name)
    before, after, out = (tmp_path / name for name in ("before", "after", "out"))
    assert main(["audit", "--before", str(before), "--after", str(after), "-o", str(out)]) == 1
    assert "1 audited" in capsys.readouterr().out
    paired, *failed = read_manifest(out)
    causes = {
        "alone.png": "no partner",
        "other.png": "not show the same",
        "stray.png": "no partner",
        "twice.png": " or ",
    }
    assert {line["input"]: causes[line["input"]] in line["error"] and line["faces"] for line in failed} == {
        n: [] for n in causes
    }
    assert paired["faces"][0]["grade"] != "largely a guess" and paired["result"] is None
    assert np.load(out / "uncertainty/a/1_00.npz")["bound"].shape == (128, 128)
    assert (out / "report.html").is_file() and not (out / "final_results").exists()

    def status():
        return audit_folder(bundled, before, after, out).outcomes[0].status

    assert status() == "skipped"
    shutil.copy(after / "other.png", after / "a/1.PNG")
    assert status() == "failed"


def test_an_audit_never_replaces_restored_pictures(bundled, tmp_path):
    Image.new("RGB", (32, 32)).save(photo := tmp_path / "a.png")
    restore_folder(bundled, photo, tmp_path / "out")
    with pytest.raises(CodeFormerError, match="holds restored pictures"):
        audit_folder(bundled, photo, photo, tmp_path / "out")


@pytest.mark.slow
def test_uncalibrated_weights_get_a_bound_that_holds(tiny_weights, with_reference, clean_face):
    clean = clean_face(1)
    with with_reference():
        mapped, plain = Restorer(tiny_weights), Restorer(tiny_weights, reference="none")
        with pytest.raises(CodeFormerError, match="is not calibrated"):
            Restorer(tiny_weights, reference=tiny_weights)
    crop = cv2.resize(clean, (128, 128), interpolation=cv2.INTER_AREA)
    face, unmapped = (
        each.restore(crop, has_aligned=True, keep_sharp=False).faces[0] for each in (mapped, plain)
    )
    error = np.abs(face.restored - clean.astype(float)).mean(-1)
    assert (error <= np.kron(face.bound, np.ones((4, 4)))).mean() > 0.9 and face.grade == "largely a guess"
    assert face.risk.mean() == pytest.approx(error.mean(), rel=0.1)
    assert mapped.calibrated and unmapped.bound is None and np.array_equal(unmapped.restored, face.restored)
    with pytest.raises(CodeFormerError, match="needs weights that give a likeness"):
        plain.restore(crop, min_likeness=0.5)


@pytest.mark.slow
def test_a_face_restorer_that_spandrel_reads_gets_the_range_that_it_was_trained_on(tmp_path):
    spandrel, architecture = map(pytest.importorskip, ("spandrel", "spandrel.architectures.RestoreFormer"))
    torch.manual_seed(0)
    network = architecture.RestoreFormer(
        n_embed=16, embed_dim=32, ch=32, ch_mult=(1,) * 6, z_channels=32, num_res_blocks=1
    )
    save_file(network.eval().state_dict(), tmp_path / "other.safetensors")
    crop, plain = cv2.resize(SOFT, (512, 512)), {"keep_colour": False, "keep_sharp": False}
    (face,) = Restorer(tmp_path / "other.safetensors").restore(crop, has_aligned=True, **plain).faces
    expected = spandrel.ModelLoader().load_from_file(tmp_path / "other.safetensors")(as_planes(crop) / 255)
    assert (
        cv2.PSNR(np.float32(face.restored), expected[0].movedim(0, -1).numpy() * 255) > 45
        and face.vacuity is None
    )
