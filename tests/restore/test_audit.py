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
from codeformer_evidential.batch.audit import Pairs
from codeformer_evidential.cli import main
from codeformer_evidential.core.filters import as_planes
from codeformer_evidential.faces.geometry import transform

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


PAIR = np.hstack([SOFT[:, :250], cv2.resize(SOFT[:, :260], (250, 300))[:, ::-1]])
HEAD = cv2.ellipse(np.zeros(PAIR.shape[:2], np.uint8), (165, 120), (55, 65), 0, 0, 360, 1, -1)
UNGRADED = {"only_faces": "9"}


def kinds(audit):
    return [change.kind for change in audit.changes]


@pytest.mark.slow
@pytest.mark.parametrize("how", ["erased", "blurred", "transparent"])
def test_a_face_that_vanished_is_the_gravest_change(bundled, how):
    after = cv2.copyTo(cv2.GaussianBlur(PAIR, (0, 0), 9), HEAD, PAIR.copy())
    after = cv2.inpaint(PAIR, HEAD, 3, cv2.INPAINT_TELEA) if how == "erased" else after
    after[230:290, 20:110] = samples.coffee()[100:160, 250:340]
    if how == "transparent":
        after = Image.fromarray(np.dstack([cv2.copyTo(PAIR, HEAD, after), 255 - 255 * HEAD]))
    audit = bundled.audit(PAIR, after, only_faces="0" if how == "erased" else "9")
    left, top, right, bottom = audit.changes[0].box
    assert kinds(audit)[0] == "face removed" and len(audit.changes) == 2 and audit.found == 2
    assert 90 < left < 130 < 200 < right < 240 and 30 < top < 80 < 160 < bottom < 210
    assert audit.sentence.startswith("One face was removed; other content was")
    assert [face.grade for face in audit.faces] == ["largely a guess"] * (how == "erased")


@pytest.mark.slow
def test_a_face_that_was_pasted_in_or_cropped_off_is_named(bundled):
    assert kinds(bundled.audit(cv2.inpaint(PAIR, HEAD, 3, cv2.INPAINT_TELEA), PAIR, **UNGRADED)) == [
        "face added"
    ]
    assert kinds(bundled.audit(PAIR, PAIR[:, 225:], **UNGRADED)) == ["face cropped off"]


@pytest.mark.slow
def test_a_copy_has_no_change_and_levels_alone_add_no_risk(bundled):
    poor = cv2.resize(SHARP, None, fx=0.3, fy=0.3, interpolation=cv2.INTER_AREA)
    same, toned = (bundled.audit(poor, x) for x in (poor, np.uint8(np.clip(1.4 * poor - 20, 0, 255))))
    assert same.changes == toned.changes == () and (same.overall, toned.overall[0]) == ((), "tone")
    assert same.faces[0].grade == toned.faces[0].grade == "close to the photo"
    assert same.faces[0].untouched == "the tool did not change it; the original shows it poorly"
    assert toned.faces[0].risk_score == pytest.approx(same.faces[0].risk_score, rel=0.1)
    assert same.filled == 0 and same.sentence.startswith("Nothing was found to be added, removed or altered")


@pytest.mark.slow
def test_an_erased_mole_is_listed_and_lit_and_its_face_is_not_green(bundled):
    audit = bundled.audit(cv2.circle(SHARP.copy(), (143, 130), 2, (90, 55, 40), -1), SHARP)
    (face,) = audit.faces
    column, row = (transform(face.to_crop, np.array([143, 130])) / 4).astype(int)
    assert kinds(audit) == ["face altered"] and face.grade == "partly a guess"
    assert audit.invented[130, 143] and face.invented[row, column] > 0.9 and face.risk[row, column] > 30


@pytest.mark.slow
def test_a_photo_with_no_face_gets_its_changes_in_the_manifest_and_as_close_crops(bundled, tmp_path):
    before = samples.coffee()[::2, ::2]
    after = before.copy()
    after[20:40, 30:50] = 0, 0, 255
    for name, pixels in ("before.png", before), ("after.png", cv2.resize(after, None, fx=2, fy=2)):
        Image.fromarray(pixels).save(tmp_path / name)
    audit_folder(bundled, tmp_path / "before.png", tmp_path / "after.png", out := tmp_path / "out")
    (line,) = read_manifest(out)
    assert line["changes"] == [{"box": pytest.approx([30, 20, 50, 40], abs=3), "kind": "added"}]
    assert line["sentence"].startswith("Content was added in 1 place") and line["faces"] == []
    left, right = np.hsplit(np.array(Image.open(out / line["previews"]["changes"][0]), int), 2)
    assert right[120, 120, 2] > 200 > left[120, 120, 2] and (out / "photo_heatmaps/before.png").is_file()


@pytest.mark.parametrize("where", ["out", "out/final_results", "copy"])
def test_our_own_results_pair_with_inputs_that_share_a_name(tiny_weights, tmp_path, where):
    (scans := tmp_path / "scans").mkdir()
    for name, level in ("a.jpg", 50), ("a.png", 200):
        Image.new("L", (32, 32), level).save(scans / name)
    restore_folder(Restorer(tiny_weights), scans, tmp_path / "out")
    shutil.copytree(tmp_path / "out/final_results", tmp_path / "copy")
    pairs = Pairs(scans, tmp_path / where, tmp_path / "audit")
    levels = {
        name: Image.open(pairs.partner(name)).convert("L").getpixel((0, 0)) for name in pairs.found.names
    }
    assert levels == {"a.jpg": 50, "a.png": 200}
