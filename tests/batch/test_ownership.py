"""Nothing that the user wrote is lost, and nothing that is lost counts as done."""

import errno
import json
import os
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock
from PIL import Image

from codeformer_evidential import Settings
from codeformer_evidential.batch import OutputSettings, ownership, read_manifest, restore_folder
from codeformer_evidential.batch import context as job_context
from codeformer_evidential.batch.console import summary_lines
from codeformer_evidential.core.errors import OutputError
from codeformer_evidential.core.files import sha256_of

MINE = b"an evening's retouching"


@pytest.fixture
def job(restorer, photos, out):
    def job(saving=None, progress=None, output=out, **settings):
        settings = Settings(**{"upscale": 1} | settings)
        return restore_folder(restorer, photos, output, settings, saving, progress=progress)

    return job


@pytest.fixture
def one_at_a_time(monkeypatch):
    monkeypatch.setattr(job_context, "_CPU_THREADS", 1)


def said(summary, out):
    return "\n".join(summary_lines(summary, out, dry_run=False))


def grey_of(path):
    return Image.open(path).getpixel((0, 0))[0]


def test_a_file_of_the_users_keeps_its_name_until_it_goes(job, fill, contents, photos, out, tmp_path):
    fill(photos, {"1.png": 7})
    fill(out, {"final_results/1.png": MINE})
    for status in "no_faces", "skipped":
        (outcome,) = (summary := job()).outcomes
        assert (outcome.status, outcome.kept) == (status, ("final_results/1.png",))
        assert (out / "final_results/1.png").read_bytes() == MINE and grey_of(out / outcome.result) == 7
        assert "Kept 1 file" in said(summary, out) and outcome.result in (out / "report.html").read_text()
    (out / "final_results/1.png").unlink()
    job(), job(output=tmp_path / "clean")
    assert contents(out) == contents(tmp_path / "clean")


@pytest.mark.parametrize("change", [{"saving": OutputSettings(format="jpg")}, {"upscale": 2}, {}])
def test_every_retouched_file_is_kept(job, fill, face, photos, out, change):
    fill(photos, {"a.png": face})
    job()
    files = read_manifest(out)[0]["files"]
    fill(out, {file: MINE + file.encode() for file in files})
    (outcome,) = job(**change).outcomes
    assert outcome.status == "restored" and sorted(outcome.kept) == sorted(files)
    assert all((out / file).read_bytes() == MINE + file.encode() for file in files)
    (line,) = read_manifest(out)
    assert {file: sha256_of(out / file) for file in line["files"]} == line["hashes"]
    assert {line["result"], *line["previews"]["faces"], *line["previews"]["photo"].values()} <= {
        *line["files"]
    }


def test_an_edit_that_keeps_size_and_time_is_kept_too(job, fill, photos, out):
    fill(photos, {"a.png": 1})
    job()
    before = (path := out / "final_results/a.png").stat()
    path.write_bytes(edited := path.read_bytes()[::-1])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    job(OutputSettings(format="tiff"))
    assert path.read_bytes() == edited


def test_a_link_or_folder_in_a_results_place_is_left_alone(job, fill, photos, out):
    fill(photos, {"a.png": 1, "b.png": 2})
    fill(out, {"final_results/a.png/mine.txt": MINE})
    (out / "final_results/b.png").symlink_to("nowhere")
    assert [grey_of(out / outcome.result) for outcome in job().outcomes] == [1, 2]
    assert (out / "final_results/a.png/mine.txt").is_file() and (out / "final_results/b.png").is_symlink()


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[: len(data) // 2], None])
def test_a_missing_or_cut_result_is_made_again_in_place(restore_album, unbroken, contents, out, damage):
    shutil.copytree(unbroken, out)
    for path in out / "final_results/d.png", out / "uncertainty/a_00.npz":
        path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    assert [one.input for one in restore_album(out).outcomes if one.status != "skipped"] == ["a.jpg", "d.bmp"]
    assert contents(out) == contents(unbroken)


def test_one_changed_byte_is_noticed(job, fill, photos, out):
    fill(photos, {"a.png": 1})
    job()
    whole = (path := out / "final_results/a.png").read_bytes()
    path.write_bytes(whole[:50] + b"?" + whole[51:])
    assert (out / job().outcomes[0].result).read_bytes() == whole


def test_a_repeated_run_reads_no_result_and_a_copy_only_once(restore_album, unbroken, out, monkeypatch):
    read = []
    monkeypatch.setattr(ownership, "hash_of", lambda path: read.append(path) or sha256_of(path))
    shutil.copytree(unbroken, out, copy_function=shutil.copyfile)
    for expected in sum(len(line["files"]) for line in read_manifest(out)), 0:
        read.clear()
        assert len(restore_album(out).having("skipped")) == 6 and len(read) == expected


def test_a_changed_report_is_set_aside(job, fill, photos, out):
    fill(photos, {"a.png": 1})
    assert job().notes == job().notes == ()
    (out / "report.html").write_bytes(annotated := MINE + (out / "report.html").read_bytes())
    assert "earlier_results/report.html" in said(job(), out)
    assert (out / "earlier_results/report.html").read_bytes() == annotated


def test_a_changed_sidecar_redoes_its_photo(run, fill, photos):
    fill(photos, {"a.png": 1, "b.png": 2})
    run()
    for content in b"one", b"two":
        fill(photos, {"a.png.xmp": content})
        assert run() == {"a.png": "no_faces", "b.png": "skipped"}


def test_inputs_that_are_away_for_a_while_stay_done(job, fill, contents, photos, out, one_at_a_time):
    fill(photos, {f"{number}.png": number for number in range(6)})
    job()
    before = contents(out)
    summary = job(progress=lambda _, done, total: done == 2 and photos.rename(photos.with_name("away")))
    assert len(summary.having("failed")) == 4
    photos.with_name("away").rename(photos)
    assert len(job().having("skipped")) == 6 and contents(out) == before


def test_a_failure_keeps_the_record_of_the_good_result(job, fill, face, contents, photos, out):
    whole = fill(photos, {"a.png": face}).joinpath("a.png").read_bytes()
    job()
    before, (good,) = contents(out), read_manifest(out)
    fill(photos, {"a.png": whole[:999]})
    for settings in {}, {"upscale": 2}:
        assert job(**settings).having("failed")
        (line,) = read_manifest(out)
        assert line["status"] == "failed" and "truncated" in line["error"]
        assert all(line[name] == good[name] for name in ("result", "faces", "previews", "settings", "hashes"))
        assert "final_results/a.png" in (out / "report.html").read_text()
    fill(photos, {"a.png": whole})
    assert job().having("skipped") and contents(out) == before


@pytest.mark.parametrize("moment", [2, 4])
@pytest.mark.parametrize("earlier_runs", [0, 1])
def test_an_output_folder_deleted_during_the_run_stops_it(
    job, fill, photos, out, one_at_a_time, moment, earlier_runs
):
    fill(photos, {f"{number}.png": number for number in range(4)})
    for _ in range(earlier_runs):
        job()
    with pytest.raises(OutputError, match="deleted during the run"):
        job(progress=lambda _, done, total: done == moment and shutil.rmtree(out))
    assert len(job().having("no_faces")) == 4


def test_results_deleted_during_the_run_are_reported(job, fill, photos, out, one_at_a_time):
    fill(photos, {f"{number}.png": number for number in range(4)})
    summary = job(progress=lambda _, done, total: done == 2 and shutil.rmtree(out / "final_results"))
    expected = ["failed", "failed", "no_faces", "no_faces"]
    assert (
        [one.status for one in summary.outcomes]
        == [line["status"] for line in read_manifest(out)]
        == expected
    )
    assert [one.status for one in job().outcomes] == ["no_faces", "no_faces", "skipped", "skipped"]


def test_a_subfolder_may_lie_on_another_disk(job, fill, photos, out, monkeypatch):
    def replace(source, target, real=os.replace):
        if "final_results" in str(target) and "final_results" not in str(source):
            raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
        real(source, target)

    fill(photos, {"a.png": 5})
    monkeypatch.setattr(os, "replace", replace)
    assert job().having("no_faces") and job().having("skipped") and grey_of(out / "final_results/a.png") == 5


@pytest.fixture
def released(tmp_path, restorer, out, monkeypatch):
    """`photos` and `out` as 2aa9e01 left them, after a run with the suffix v0 and one with none."""
    with tarfile.open(Path(__file__).with_name("version-1") / "folders.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.setattr(restorer, "weights_sha256", read_manifest(out)[0]["weights_sha256"])


def test_a_folder_without_hashes_resumes(released, job, contents, out):
    os.truncate(out / "final_results/c.png", 40)
    before = contents(out)
    outcomes = job().outcomes
    assert [one.status for one in outcomes] == ["skipped", "skipped", "no_faces", "skipped"]
    assert grey_of(out / outcomes[2].result) == 30
    assert {*before.values()} - {before["manifest.jsonl"]} <= {*contents(out).values()}


@pytest.mark.parametrize("times_kept", [True, False])
def test_a_folder_without_hashes_is_redone_with_nothing_lost(released, job, fill, contents, out, times_kept):
    fill(out, {"final_results/a.png": MINE, "final_results/b_v0.png": MINE + b"!"})
    for path in [] if times_kept else out.rglob("*"):
        os.utime(path, (0, 0))
    before = contents(out)
    summary = job(upscale=2)
    assert all(Image.open(out / one.result).size == (16, 12) for one in summary.outcomes[:3])
    assert [one.result for one in summary.outcomes[1:]] == [
        "final_results/b.png",
        "final_results/c.png",
        "film.mp4",
    ]
    assert (out / ("" if times_kept else "earlier_results") / "final_results/a.png").read_bytes() == MINE
    assert "an earlier release made it" in said(summary, out)
    job(OutputSettings(suffix="v0", format="jpg"))
    assert {*before.values()} - {before["manifest.jsonl"]} <= {*contents(out).values()}


def test_a_master_stays_when_a_copy_is_asked_for(job, fill, photos, out):
    fill(photos, {"a.png": 1})
    job(OutputSettings(format="tiff"))
    master = (out / "final_results/a.tiff").read_bytes()
    for scale in 1, 2, 3:
        assert job(OutputSettings(format="jpg"), upscale=scale).outcomes[0].staying == (
            "final_results/a.tiff",
        )
    assert (out / "final_results/a.tiff").read_bytes() == master and not (out / "earlier_results").exists()


def test_a_corrected_result_is_kept_with_its_settings(job, restorer, fill, photos, out):
    fill(photos, {"a.png": 1, "b.png": 2})
    job()
    restore_folder(restorer, photos / "a.png", out, Settings(upscale=3))
    corrected = (out / "final_results/a.png").read_bytes()
    assert "a.png: earlier_results/final_results/a.png, since it had masks or settings" in said(job(), out)
    assert (out / "earlier_results/final_results/a.png").read_bytes() == corrected
    assert json.loads((out / "earlier_results/settings/a.json").read_text())["settings"]["upscale"] == 3


def test_each_photo_under_a_reused_name_keeps_its_result(job, fill, photos, out):
    for grey in 1, 2, 3:
        fill(photos, {"scan001.png": grey})
        summary = job()
    assert "earlier_results/2/final_results/scan001.png, since its input has changed" in said(summary, out)
    places = "earlier_results", "earlier_results/2", ""
    assert [grey_of(out / place / "final_results/scan001.png") for place in places] == [1, 2, 3]


def test_a_result_that_serves_as_a_mask_survives(job, fill, photos, out, tmp_path):
    hole = np.zeros((32, 32), np.uint8)
    hole[10:14, 10:14] = 255
    fill(photos, {"a.png": np.full((32, 32, 3), 90, np.uint8)})
    job(scratch_mask=fill(tmp_path, {"hole.png": hole}) / "hole.png")
    before = (mask := out / "repairs/a.png").read_bytes()
    for status in "no_faces", "skipped":
        assert job(scratch_mask=tmp_path / "hole.png", keep_mask=mask).outcomes[0].status == status
        assert mask.read_bytes() == before


def test_a_mask_saved_during_the_run_counts_from_the_next(job, fill, photos, out, tmp_path, one_at_a_time):
    first, second = np.zeros((2, 32, 32), np.uint8)
    first[4:8, 4:8] = second[20:24, 20:24] = 255
    fill(photos, {f"{number}.png": np.full((32, 32, 3), 90, np.uint8) for number in range(3)})
    mask = fill(tmp_path, {"mask.png": first}) / "mask.png"
    for expected in first, second:
        job(scratch_mask=mask, progress=lambda *_: fill(tmp_path, {"mask.png": second}))
        assert all(np.array_equal(Image.open(out / f"repairs/{n}.png"), expected) for n in range(3))


@pytest.mark.parametrize("code", [errno.EACCES, errno.ENOENT], ids=["locked", "path too long"])
def test_a_name_that_windows_refuses_fails_only_its_photo(job, fill, photos, monkeypatch, code):
    def replace(source, target, real=os.replace):
        if str(target).endswith("b.png"):
            raise OSError(code, os.strerror(code))
        real(source, target)

    fill(photos, {"a.png": 1, "b.png": 2, "c.png": 3})
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", replace)
        assert [one.status for one in job().outcomes] == ["no_faces", "failed", "no_faces"]
    assert [one.status for one in job().outcomes] == ["skipped", "no_faces", "skipped"]


def test_a_folder_is_known_again_where_releasing_deletes_the_lock(job, fill, photos, monkeypatch):
    def release(self, force=False, real=FileLock.release):
        held = self.is_locked
        real(self, force)
        if held:
            Path(self.lock_file).unlink(missing_ok=True)

    monkeypatch.setattr(FileLock, "release", release)
    fill(photos, {"a.png": 1})
    job(output=photos)
    (photos / "report.html").unlink()
    assert [one.status for one in job(output=photos).outcomes] == ["skipped"]


def test_the_report_of_a_stopped_run_counts_what_was_never_begun(job, fill, photos, out, one_at_a_time):
    def stop(outcome, done, total):
        if done == 3:
            raise KeyboardInterrupt

    fill(photos, {f"{number:02}.png": number for number in range(12)})
    with pytest.raises(KeyboardInterrupt):
        job(progress=stop)
    page = (out / "report.html").read_text()
    assert all(f'"{number:02}.png"' in page for number in range(12))
    assert page.count('"kinds":["unfinished"]') == 9


@pytest.mark.parametrize(("mask", "status"), [("mask", "skipped"), ("clear", "no_faces")])
def test_a_folder_of_the_earlier_bundled_weights_keeps_what_was_right(
    bundled, photos, tmp_path, mask, status
):
    """0447c95 made both. It read the first mask, white on black, and took the second for empty."""

    def job(**saving):
        settings = Settings(upscale=1, protect_mask=tmp_path / f"{mask}.png")
        return restore_folder(bundled, photos, tmp_path / mask, settings, OutputSettings(**saving)).outcomes[
            0
        ]

    with tarfile.open(Path(__file__).with_name("version-1") / "with-hashes.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    assert (job().status, job().older) == (status, status == "skipped")
    assert not job(redo_older=True).older and job(redo_older=True).status == "skipped"
