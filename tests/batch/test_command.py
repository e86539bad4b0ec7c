"""`restore` as a command."""

import _thread
import errno
import io
import random
import re
import signal
import subprocess
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pytest

from codeformer_evidential.batch import console, read_manifest
from codeformer_evidential.batch.context import Context
from codeformer_evidential.batch.manifest import INTERRUPTED
from codeformer_evidential.cli import main
from codeformer_evidential.core.console import in_terminal

INFERENCE = Path(__file__).parents[2] / "inference.py"


@pytest.fixture
def flags(tiny_weights):
    alone = "--reference", "none"
    return ["--weights", str(tiny_weights), "--device", "cpu", "--precision", "float32", "-s", "1", *alone]


@pytest.fixture
def restore(flags, photos, tmp_path, capsys, monkeypatch):
    """The exit status, the output and the errors."""
    monkeypatch.chdir(tmp_path)

    def restore(*words):
        try:
            status = main(["restore", *flags, "-i", str(photos), *words])
        except SystemExit as refusal:
            status = refusal.code
        return status, *capsys.readouterr()

    return restore


def test_the_exit_status_and_the_summary_follow_the_failures(restore, fill, photos):
    fill(photos, {"bad\x1b[2J.jpg": b""})
    assert restore()[0] == 2
    fill(photos, {"a.png": 1, "notes.txt": b""})
    status, said, _ = restore()
    assert status == 1
    assert "a.png: no faces" in said and "Other files, not read: 1 .txt." in said
    assert "0 restored, 1 with no faces, 0 skipped as already done, 1 failed." in said
    assert r"Cannot read bad\x1b[2J.jpg: it is empty." in said and "\x1b" not in said
    assert "These weights are uncalibrated" in said
    (photos / "bad\x1b[2J.jpg").unlink()
    status, said, _ = restore()
    assert status == 0 and "1 skipped as already done, 0 failed." in said


def test_codeformers_flags_and_default_folders(restore, fill, photos, tmp_path):
    fill(photos, {"a.png": 1})
    words = (
        "--fidelity_weight 0.7 --upscale 3 --only_center_face --draw_box --bg_upsampler None --bg_tile 400"
    )
    assert restore(*words.split(), "--suffix", "x")[0] == 0
    (line,) = read_manifest(tmp_path / "results/photos_0.7")
    expected = {"fidelity_weight": 0.7, "upscale": 3, "only_center_face": True, "draw_box": True}
    assert expected.items() <= line["settings"].items() and line["result"] == "final_results/a_x.png"
    _, said, _ = restore("--input_path", "photos/a.png", "-w", "0.5", "--has_aligned", "--dry_run")
    assert "would write restored_faces/a.png" in said and "nothing written to results/test_img_0.5" in said


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["-i", "missing"], "missing: no such file"),
        (["-i", "photos/notes"], "no picture or video in photos/notes"),
        (["--output_path", ""], "the path is empty"),
        (["-o", "photos/a.png"], "Cannot write photos/a.png"),
        (["-w", "1.5"], "(-w) is 1.5"),
        (["-w", "nan"], "(-w) is nan"),
        (["-s", "0"], "(-s) is 0"),
        (["--suffix", "../x"], "suffix is '../x'"),
        (["--format", "gif"], "'gif'"),
        (["--weights", "photos/a.png"], "a.png"),
        (["--weights", "gone.pth"], "gone.pth"),
        (["--device", "abacus"], "abacus"),
        (["--protect-mask", "gone.png"], "gone.png"),
        (["--bg_upsampler", "realesrgun"], "must be none, realesrgan or an existing file"),
        (["--bg_tile", "8"], "bg_tile is 8"),
        (["--save_video_fps", "0"], "save_video_fps is 0"),
        (["--detection_model", "YOLOv5l"], "the 'facexlib' extra"),
    ],
)
def test_a_wrong_call_gives_one_line_that_names_the_fault(restore, fill, photos, tmp_path, words, named):
    fill(photos, {"a.png": 1, "notes/a.txt": b""})
    status, _, error = restore(*words)
    assert status == 2 and error.startswith("error: ") and error.count("\n") == 1 and named in error
    assert not (tmp_path / "results").exists()


@pytest.mark.slow
def test_a_killed_run_resumes_to_an_unbroken_one(flags, album, restore_album, unbroken, contents, out):
    command = [sys.executable, INFERENCE, "-i", album, "-o", out, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert any(line.startswith(b"[1/6]") for line in process.stdout)
        time.sleep(random.Random(0).uniform(0, 0.05))
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert restore_album(out).having("skipped")
    assert contents(out) == contents(unbroken)


@pytest.mark.slow
def test_two_torchrun_processes_give_the_same_files_as_one(flags, album, unbroken, contents, out):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    command = [*torchrun, "--nproc-per-node", "2", INFERENCE, "-i", album, "-o", out, *flags]
    said = subprocess.check_output(command, text=True, timeout=300)
    assert said.count("[3/3]") == 2 and said.count("1 restored, 5 with no faces") == 1
    assert contents(out) == contents(unbroken)


@pytest.mark.slow
def test_a_restore_does_not_import_the_compiler(out):
    photo = INFERENCE.with_name("examples") / "grace-hopper.jpg"
    command = [sys.executable, "-X", "importtime", INFERENCE, "-i", photo, "-o", out]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in said.splitlines()}
    assert "torch" in imported and not {"sympy", "torch._dynamo"} & imported


def test_a_photo_whose_faces_are_all_left_alone_is_counted_as_untouched(restore, fill, face, photos):
    fill(photos, {"a.png": face})
    _, said, _ = restore("--max-risk", "0")
    assert (
        "a.png: 1 face, 1 left untouched" in said and "0 restored, 1 left untouched, 0 with no faces" in said
    )


def test_a_long_photo_shows_its_progress(restore, fill, face, photos, monkeypatch):
    monkeypatch.setattr(console, "_LONGEST_SILENCE", -1)
    fill(photos, {"a.jpg": np.pad(face, ((0, 400), (0, 400), (0, 0)))})
    _, said, _ = restore()
    for stage in "read", "detect", "restore", "write":
        assert re.search(rf"a\.jpg: {stage}, \d+", said), stage


@pytest.fixture
def interruptible():
    """A shell's background job inherits an ignored Ctrl-C."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize("stage", ["read", "detect", "restore", "write"])
def test_ctrl_c_ends_the_work_at_its_next_step(restore, fill, face, photos, out, monkeypatch, stage):
    def advance(self, name, done, total, real=Context.advance):
        if name == stage and (done or total) and not self.stop.is_set():
            # As on Windows, where it does not end a wait.
            _thread.interrupt_main()
            assert self.stop.wait(30)
        real(self, name, done, total)

    fill(photos, {"a.jpg": face})
    monkeypatch.setattr(Context, "advance", advance)
    status, _, error = restore("-o", str(out))
    assert (status, error) == (130, "Interrupted.\n")
    assert [line["error"] for line in read_manifest(out)] == [INTERRUPTED] and not list(out.glob("*/*"))


def test_a_pipe_closed_on_windows_stops_nothing(restore, fill, photos, out):
    class Closed(io.StringIO):
        def write(self, text):
            raise OSError(errno.EINVAL, "Invalid argument")

    fill(photos, {"a.png": 1})
    with redirect_stdout(Closed()):
        assert restore("-o", str(out))[0] == 0 and list(in_terminal([1, 2], "faces")) == [1, 2]
    assert (out / "final_results/a.png").is_file()


@pytest.mark.parametrize("flag", ["--json", "--plot"])
def test_figures_never_replace_a_photo(fill, face, photos, tmp_path, capsys, flag):
    before = (granny := fill(tmp_path, {"granny.png": face}) / "granny.png").read_bytes()
    assert main(["evaluate", "--clean", str(fill(photos, {"a.png": face[:96, :96]})), flag, str(granny)]) == 2
    assert "would be overwritten" in capsys.readouterr().err and granny.read_bytes() == before


@pytest.mark.parametrize("dry_run", [[], ["--dry-run"]])
def test_a_wrong_mask_is_named_before_any_work(restore, fill, photos, tmp_path, out, dry_run):
    inverted = ~np.eye(6, 8, dtype=bool)
    fill(tmp_path, {"photos/a.png": 1, "inverted.png": inverted, "turned.png": ~inverted.T})
    status, _, error = restore("--scratch-mask", "inverted.png", "-o", "out", *dry_run)
    assert status == 2 and "looks inverted" in error and not out.exists()
    status, said, _ = restore("--keep-mask", "turned.png", *dry_run)
    assert status == 2 and "turned.png is 6×8, but the photo is 8×6" in said
