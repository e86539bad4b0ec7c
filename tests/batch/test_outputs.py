"""What a job writes."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from codeformer_evidential import Settings
from codeformer_evidential.batch import OutputSettings, read_manifest, restore_folder
from codeformer_evidential.batch.console import summary_lines
from codeformer_evidential.core.files import sha256_of
from codeformer_evidential.faces.paste import face_mask
from codeformer_evidential.restore.pipeline import Pipeline

# What each EXIF orientation stores of an upright picture.
STORED = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


def test_the_folder_mirrors_the_input_and_the_manifest_lists_every_file(unbroken, album, tiny_weights):
    lines = {line["input"]: line for line in read_manifest(unbroken)}
    written = {path.relative_to(unbroken).as_posix() for path in unbroken.glob("*/**/*") if path.is_file()}
    assert written == {file for line in lines.values() for file in line["files"]}
    assert {file for file in written if not file.startswith("previews/")} == {
        *(f"final_results/{stem}.png" for stem in ("a", "a_png", "1950/summer/b", "1950/c", "d", "e")),
        *(f"{folder}/a_00.png" for folder in ("cropped_faces", "restored_faces", "uncertainty")),
        "uncertainty/a_00.npz",
        "photo_heatmaps/a.png",
    }
    line = lines["a.jpg"]
    assert (line["format_version"], line["status"], line["error"]) == (1, "restored", None)
    assert line["weights_sha256"] == sha256_of(tiny_weights)
    assert line["input_sha256"] == sha256_of(album / "a.jpg")
    assert {"box", "score", "risk"} <= line["faces"][0].keys()
    assert (lines["d.bmp"]["status"], lines["d.bmp"]["faces"]) == ("no_faces", [])
    np.testing.assert_array_equal(Image.open(unbroken / "final_results/d.png"), Image.open(album / "d.bmp"))
    assert "1950/summer/b.tif" in (unbroken / "report.html").read_text()


def test_the_files_hold_what_the_api_returns(unbroken, album, restorer):
    result = restorer.restore(album / "a.jpg", upscale=1)
    np.testing.assert_array_equal(Image.open(unbroken / "final_results/a.png"), result.image)
    np.testing.assert_array_equal(Image.open(unbroken / "restored_faces/a_00.png"), result.faces[0].restored)
    maps = np.load(unbroken / "uncertainty/a_00.npz")
    for name in "vacuity", "dissonance", "risk":
        np.testing.assert_array_equal(maps[name], getattr(result.faces[0], name), strict=True)


def test_uncalibrated_weights_say_so_and_give_no_bound(unbroken):
    maps = np.load(unbroken / "uncertainty/a_00.npz")
    assert maps["format_version"] == 1 and not maps["calibrated"]
    assert set(maps) == {
        "format_version",
        "calibrated",
        "vacuity_trained",
        "vacuity",
        "dissonance",
        "risk",
        "invented",
    }
    assert not any(line["calibrated"] for line in read_manifest(unbroken))
    assert "These weights are uncalibrated" in (unbroken / "report.html").read_text()


def test_a_calibrated_face_has_its_bound_and_is_listed_if_doubtful(
    restorer, fill, face, photos, out, monkeypatch
):
    def compose(*arguments, real=Pipeline.paste):
        result = real(*arguments)
        graded = replace(
            result.faces[0], bound=bound, bound_level=0.9, risk_score=99, grade="largely a guess"
        )
        return replace(result, faces=(graded,))

    bound = np.full((128, 128), 7, np.float32)
    monkeypatch.setattr(Pipeline, "paste", compose)
    summary = restore_folder(restorer, fill(photos, {"a.png": face}), out, Settings(keep_sharp=False))
    maps = np.load(out / "uncertainty/a_00.npz")
    assert maps["calibrated"] and maps["bound_level"] == 0.9
    np.testing.assert_array_equal(maps["bound"], bound, strict=True)
    assert "  a.png, face 0" in summary_lines(summary, out, dry_run=False)
    assert list(summary.seconds) == ["read", "detect", "restore", "paste", "write"]


def test_aligned_faces_keep_their_own_names(run, fill, face, photos, out):
    fill(photos, {"x.png": face[:96, :96], "wide.png": face[:48]})
    statuses = run(OutputSettings(suffix="v2"), has_aligned=True, alternatives=1)
    assert statuses == {"x.png": "restored", "wide.png": "failed"}
    assert {path.relative_to(out).as_posix() for path in out.glob("*/*.*")} == {
        "restored_faces/x_v2.png",
        "uncertainty/x_v2.png",
        "uncertainty/x_v2.npz",
        "alternatives/x_v2_alt1.png",
    }
    assert Image.open(out / "restored_faces/x_v2.png").size == (512, 512)


@pytest.mark.parametrize(("depth", "format"), [(np.uint8, "png"), (np.uint16, "png"), (np.uint16, "tiff")])
def test_at_scale_1_nothing_outside_the_face_changes(run, restorer, face, photos, out, depth, format):
    white = np.iinfo(depth).max
    scan = np.linspace(0, white, 200 * 260 * 4).astype(depth).reshape(200, 260, 4)
    scan[30 : 30 + len(face), 70 : 70 + face.shape[1], :3] = face.astype(depth) * (white // 255)
    photos.mkdir()
    tifffile.imwrite(photos / "scan.TIF", scan, photometric="rgb", extrasamples=["unassalpha"])
    run(OutputSettings(format=format), keep_sharp=False)
    (line,) = read_manifest(out)
    path = out / line["result"]
    saved = tifffile.imread(path) if format == "tiff" else cv2.imread(path, -1)[..., [2, 1, 0, 3]]
    assert saved.dtype == depth
    np.testing.assert_array_equal(saved[..., 3], scan[..., 3])
    (found,) = restorer.restore(scan, upscale=1).faces
    oval, crop = (
        cv2.warpAffine(shape, found.to_crop, (260, 200), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        for shape in (face_mask(), np.ones((512, 512)))
    )
    changed = (saved != scan).any(-1)
    assert changed[oval == 1].mean() > 0.8 and (crop == 0).mean() > 0.7
    assert not changed[crop == 0].any()


@pytest.mark.slow
def test_all_eight_orientations_give_the_same_files(run, face, photos, out):
    photos.mkdir()
    for orientation, store in STORED.items():
        exif = Image.Exif()
        exif[274] = orientation
        Image.fromarray(store(face)).save(photos / f"{orientation}.png", exif=exif)
    assert set(run().values()) == {"restored"}
    for pattern in "final_results/*", "restored_faces/*", "uncertainty/*.png", "photo_heatmaps/*":
        hashes = [sha256_of(path) for path in out.glob(pattern)]
        assert hashes == hashes[:1] * 8
    final = Image.open(out / "final_results/6.png")
    assert final.size == face.shape[1::-1] and final.getexif()[274] == 1


@pytest.mark.parametrize("mode", ["L", "LA", "P", "CMYK", "I;16"])
def test_every_mode_passes_through_the_whole_pipeline(run, face, photos, out, mode):
    image = Image.fromarray(face)
    deep = Image.fromarray(np.array(image.convert("L"), np.uint16) * 257)
    photos.mkdir()
    (deep if mode == "I;16" else image.convert(mode)).save(photos / "a.tiff", dpi=(600, 600))
    assert run(upscale=2) == {"a.tiff": "restored"}
    final = Image.open(out / "final_results/a.png")
    assert final.mode == ("RGB" if mode in ("P", "CMYK") else mode)
    assert final.size == (2 * image.width, 2 * image.height)
    assert final.info["dpi"] == pytest.approx((1200, 1200), abs=0.02)


@pytest.mark.parametrize(("size", "scale"), [((500, 686), 1), ((600, 511), 1), ((1, 1), 2), ((7, 3), 3)])
def test_the_result_is_exactly_scale_times_the_input(run, fill, photos, out, size, scale):
    fill(photos, {"a.png": np.zeros((*size[::-1], 3), np.uint8)})
    run(upscale=scale, min_face=24)
    assert Image.open(out / "final_results/a.png").size == (size[0] * scale, size[1] * scale)


def test_stripped_results_hold_no_caption_anywhere(run, face, photos, out):
    exif = Image.Exif()
    exif[270] = "Aunt Rosa"
    photos.mkdir()
    Image.fromarray(face).save(photos / "a.jpg", exif=exif)

    def holders():
        return [path.name for path in out.rglob("*.*") if b"Aunt Rosa" in path.read_bytes()]

    run(OutputSettings(format="jpg"))
    assert holders() == ["a.jpg"]
    run(OutputSettings(format="jpg", strip_metadata=True))
    assert holders() == []


def test_a_dry_run_writes_nothing_and_foresees_the_real_one(restorer, fill, photos, out):
    fill(photos, {"a.jpg": 1, "a.png": 2, "empty.jpg": b"", "large.png": np.zeros((99, 99), np.uint8)})
    settings = Settings(max_megapixels=np.float32(0.001))
    foreseen = restore_folder(restorer, photos, out, settings, dry_run=True).outcomes
    assert not out.exists()
    assert [outcome.status for outcome in foreseen] == ["planned", "planned", "failed", "failed"]
    real = restore_folder(restorer, photos, out, settings).outcomes
    assert [(one.result, one.error) for one in foreseen] == [(one.result, one.error) for one in real]
