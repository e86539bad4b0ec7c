"""Running again: after a change, a kill or a full disk."""

import errno
import itertools
import os
import shutil
import threading

import pytest
from PIL import Image

from codeformer_evidential.batch import OutputSettings, read_manifest, restore_folder
from codeformer_evidential.batch import context as job_context
from codeformer_evidential.core.errors import OutputError
from codeformer_evidential.restore.pipeline import Pipeline


def results(out):
    return {path.name for path in (out / "final_results").iterdir()}


def test_a_finished_run_repeated_restores_nothing(restore_album, unbroken, contents, out, monkeypatch):
    shutil.copytree(unbroken, out)
    monkeypatch.setattr(Pipeline, "locate", None)
    assert len(restore_album(out).having("skipped")) == 6
    assert contents(out) == contents(unbroken)


def test_content_settings_and_missing_files_decide_what_is_redone(run, fill, photos, out):
    fill(photos, {"same.bmp": 1, "touched.bmp": 2, "edited.bmp": 3, "lost.bmp": 4})
    run()
    os.utime(photos / "touched.bmp", (0, 0))
    stamp = (photos / "edited.bmp").stat()
    os.utime(fill(photos, {"edited.bmp": 9}) / "edited.bmp", ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    (out / "final_results/lost.png").unlink()
    assert [name for name, status in run().items() if status != "skipped"] == ["edited.bmp", "lost.bmp"]
    assert set(run(max_megapixels=900).values()) == {"skipped"}
    assert set(run(fidelity_weight=0.123).values()) == {"no_faces"}


def test_other_weights_or_another_mask_redo_the_work(run, restorer, fill, photos, monkeypatch):
    mask = str(fill(photos, {"a.png": 1, "mask.png": 0}) / "mask.png")
    assert run(protect_mask=mask) == {"a.png": "no_faces"}
    assert run(protect_mask=mask) == {"a.png": "skipped"}
    fill(photos, {"mask.png": 255})
    assert run(protect_mask=mask) == {"a.png": "no_faces"}
    monkeypatch.setattr(restorer, "weights_sha256", "0" * 64)
    assert run(protect_mask=mask) == {"a.png": "no_faces"}


def test_stale_files_go_as_if_the_earlier_run_had_never_been(
    run, fill, face, contents, photos, out, tmp_path
):
    fill(photos, {"old/a.png": face})
    run(alternatives=1)
    assert (out / "alternatives/old/a_00_alt1.png").is_file()
    run(skip_faces="0")
    run(skip_faces="0", output=tmp_path / "fresh")
    assert contents(out) == contents(tmp_path / "fresh")


def test_results_outlive_a_damaged_or_deleted_input_and_another_suffix(run, fill, photos, out):
    fill(photos, {"a.png": 1, "b.png": 2, "c.png": 3, "junk.png": b""})
    run()
    fill(photos, {"a.png": b"rotten"})
    (photos / "b.png").unlink()
    (photos / "junk.png").unlink()
    assert run() == {"a.png": "failed", "c.png": "skipped"}
    run(OutputSettings(suffix="v2"))
    assert results(out) == {"a.png", "b.png", "c.png", "c_v2.png"}
    assert [line["input"] for line in read_manifest(out)] == ["a.png", "b.png", "c.png"]


def test_a_newcomer_never_takes_an_earlier_result(run, fill, photos, out, tmp_path):
    fill(photos, {"a.png": 1, "b_v2.png": 2})
    run()
    fill(photos, {"a.bmp": 3})
    run()
    run(source=fill(tmp_path / "other", {"a.png": 4}))
    run(OutputSettings(suffix="v2"), source=fill(tmp_path / "third", {"b.png": 5}))
    greys = {path.stem: Image.open(path).getpixel((0, 0))[0] for path in (out / "final_results").iterdir()}
    assert greys == {"a": 1, "b_v2": 2, "a_bmp": 3, "a_png": 4, "b_png_v2": 5}


def test_both_folders_may_move(run, fill, photos, out, tmp_path):
    fill(photos, {"a.png": 1})
    run()
    source, output = photos.rename(tmp_path / "disk2"), out.rename(tmp_path / "disk3")
    assert run(source=source, output=output) == {"a.png": "skipped"}
    assert [line["root"] for line in read_manifest(output)] == [str(source)]


@pytest.mark.slow
def test_the_folder_at_any_moment_resumes_to_an_unbroken_run(
    restore_album, unbroken, contents, out, tmp_path, monkeypatch
):
    """A kill leaves the folder as it is at that moment, so copies stand for kills."""
    moments, lock, count = [], threading.Lock(), itertools.count()

    def replace(*paths, real=os.replace):
        with lock:
            if next(count) % 3 == 0:
                moments.append(shutil.copytree(out, tmp_path / str(len(moments))))
            real(*paths)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", replace)
        restore_album(out)
    assert len(moments) >= 4 and all(any(moment.rglob("*.partial")) for moment in moments)
    for moment in moments:
        with (moment / ".journal-0.jsonl").open("ab") as journal:
            journal.write(b'{"format_version": 1, "inp')
        restore_album(moment)
        assert contents(moment) == contents(unbroken)


@pytest.mark.parametrize("writes", [0, 1, 9, 24])
def test_a_full_disk_stops_the_run_and_loses_nothing(
    restore_album, unbroken, contents, out, monkeypatch, writes
):
    count = itertools.count()

    def fsync(_):
        if next(count) >= writes:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(OutputError, match=r"Cannot write .*No space left"):
        patch.setattr(os, "fsync", fsync)
        restore_album(out)
    assert not list(out.rglob("*.partial"))
    restore_album(out)
    assert contents(out) == contents(unbroken)


@pytest.mark.parametrize("obstacle", ["out", "out/final_results"])
def test_a_folder_that_cannot_be_made_stops_the_run(restore_album, fill, tmp_path, out, obstacle):
    fill(tmp_path, {obstacle: b"a file"})
    with pytest.raises(OutputError, match=f"Cannot write .*{obstacle}"):
        restore_album(out)


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
def test_a_read_only_folder_stops_the_run(restore_album, out):
    out.mkdir(0o555)
    with pytest.raises(OutputError, match=r"Cannot write .*Permission denied"):
        restore_album(out)


def test_the_photo_that_ended_a_run_is_tried_last(restorer, fill, photos, out, monkeypatch):
    def paste(self, plan, patches, real=Pipeline.paste):
        if plan.picture.pixels.max() == 66:
            raise SystemExit
        return real(self, plan, patches)

    fill(photos, {"a.png": 66, "b.png": 1, "c.png": 2})
    monkeypatch.setattr(Pipeline, "paste", paste)
    monkeypatch.setattr(job_context, "_CPU_THREADS", 1)
    for expected in ["failed"], ["failed", "no_faces", "no_faces"]:
        with pytest.raises(SystemExit):
            restore_folder(restorer, photos, out)
        assert [line["status"] for line in read_manifest(out)] == expected


def test_a_second_run_is_kept_out_and_a_cancelled_one_lets_go(restore_album, unbroken, contents, out):
    with pytest.raises(OutputError, match="Another run is writing"):
        restore_album(out, progress=lambda *_: restore_album(out))
    assert (out / "report.html").is_file()
    restore_album(out)
    assert contents(out) == contents(unbroken)
