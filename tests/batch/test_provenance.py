"""Every altered picture and film of a job says so, and no other does."""

import json
import re
import shutil
import subprocess

import av
import numpy as np
import pytest

from codeformer_evidential import Settings, __version__
from codeformer_evidential.batch import OutputSettings, VideoSettings, read_manifest, restore_folder
from codeformer_evidential.media import encode_picture

CLAIM = b"compositeWithTrainedAlgorithmicMedia"
PREVIEWS = {f"previews/{view}.jpg" for view in ("after", "heatmap", "invented", "00")}


def claiming(out):
    files = (path for path in out.rglob("*.*") if path.is_file() and CLAIM in path.read_bytes())
    return {re.sub("(?<=^previews/).*_", "", path.relative_to(out).as_posix()) for path in files}


def write_film(path, picture):
    with av.open(path, "w") as file:
        stream = file.add_stream("mpeg4", 25, width=picture.shape[1] // 2 * 2, height=picture.shape[0])
        file.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")) + stream.encode())


def test_what_was_altered_says_so_and_names_no_path(run, fill, face, photos, out, tmp_path):
    fill(photos, {"a.png": face, "blank.png": np.zeros_like(face)})
    mask = str(fill(tmp_path, {"secret-mask.png": np.zeros_like(face)}) / "secret-mask.png")
    run(keep_sharp=False, alternatives=1, protect_mask=mask)
    altered = "final_results/a", "photo_heatmaps/a", "restored_faces/a_00", "uncertainty/a_00"
    assert claiming(out) == {f"{name}.png" for name in (*altered, "alternatives/a_00_alt1")} | PREVIEWS
    assert not any(b"secret" in path.read_bytes() for path in [*out.rglob("*.png"), *out.rglob("*.jpg")])
    marked = claiming(out)
    shutil.rmtree(out)
    run(strength=0, upscale=2)
    assert claiming(out) == set()
    run(OutputSettings(strip_metadata=True), keep_sharp=False, alternatives=1)
    assert claiming(out) - PREVIEWS == marked - PREVIEWS


def test_the_apis_picture_is_the_jobs_file(restorer, album, unbroken):
    written = encode_picture(restorer.restore(album / "a.jpg", upscale=1).picture)
    assert CLAIM in written and written == (unbroken / "final_results/a.png").read_bytes()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("exiftool"), reason="exiftool is absent")
def test_exiftool_reads_it_from_every_kind_of_result(restorer, fill, face, photos, out):
    write_film(fill(photos, {"a.png": face}) / "b.avi", face)
    settings, expected = Settings(upscale=1.5, keep_sharp=False), {}
    for format, source in ("png", photos), *((name, photos / "a.png") for name in ("tiff", "webp", "jpg")):
        restore_folder(restorer, source, out / format, settings, OutputSettings(format=format))
        expected |= {out / format / line["result"]: line for line in read_manifest(out / format)}
    assert {path.suffix for path in expected} == {".png", ".tiff", ".webp", ".jpg", ".mp4"}
    found = json.loads(subprocess.check_output(["exiftool", "-json", "-struct", *expected]))
    for tags, line in zip(found, expected.values(), strict=True):
        assert tags["DigitalSourceType"].endswith(CLAIM.decode()) and "Warning" not in tags
        (record,), (listed,) = tags["Restorations"], line["faces"]
        assert (record["Software"], record["Version"]) == ("codeformer-evidential", __version__)
        assert record["WeightsSHA256"] == restorer.weights_sha256
        assert json.loads(record["Settings"])["upscale"] == 1.5
        (recorded,) = record["Faces"]
        centre = np.reshape(listed["box"], (2, 2)).mean(0) / face.shape[1::-1]
        assert recorded["Grade"] == listed["grade"]
        assert [recorded["Area"]["X"], recorded["Area"]["Y"]] == pytest.approx(centre, abs=0.01)


def test_a_film_is_reproducible_and_can_be_stripped(restorer, face, photos, out, contents, tmp_path):
    photos.mkdir()
    write_film(photos / "b.avi", face)
    settings, video = Settings(upscale=1, keep_sharp=False), VideoSettings(heatmap_video=True)
    for output in out, tmp_path / "again":
        restore_folder(restorer, photos, output, settings, video=video)
    assert contents(out) == contents(tmp_path / "again")
    assert claiming(out) == {"b.mp4", "uncertainty/b.mp4", *PREVIEWS}
    restore_folder(restorer, photos, out, settings, OutputSettings(strip_metadata=True), video=video)
    assert "b.mp4" in claiming(out)
