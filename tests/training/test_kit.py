"""Packing, the run's supervisor, and installing."""

import io
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from argparse import Namespace
from dataclasses import asdict, replace

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from codeformer_evidential import Restorer
from codeformer_evidential.cli import main
from codeformer_evidential.core.config import from_json
from codeformer_evidential.core.files import sha256_of, shipped
from codeformer_evidential.evaluation.paired import judge
from codeformer_evidential.models import load_checkpoint, save_checkpoint
from codeformer_evidential.training.config import Config, read_config, read_stage
from codeformer_evidential.training.kit import install, jobs, pack, parts, supervisor

MODEL = "model.safetensors"


@given(st.binary(max_size=40), st.integers(1, 50))
def test_parts_join_to_the_file_and_replace_the_earlier_ones(tmp_path_factory, data, size):
    index = tmp_path_factory.mktemp("parts") / "result.json"
    parts.split(io.BytesIO(b"earlier"), index, 3)
    names = parts.split(io.BytesIO(data), index, size)
    parts.join(index, whole := io.BytesIO())
    assert whole.getvalue() == data and len(names) == -(-len(data) // size)
    assert sorted(path.name for path in index.parent.iterdir()) == sorted([*names, index.name])


@pytest.mark.parametrize("name", ["bundled/continue", "official/stage3"])
def test_a_config_comes_back_from_json_with_no_pydantic(name):
    config = read_stage(name, ())
    assert from_json(Config, json.loads(json.dumps(asdict(config)))) == config


def scores(faces=40, metric="lpips", **changes):
    """A second model that differs from the first by (metric, PSNR) on each kind of damage, and by noise."""
    rng, new, old = np.random.default_rng(0), {}, {}
    for kind, (shift, decibels) in changes.items():
        levels, noise = rng.uniform(0.2, 0.6, faces), rng.normal(0, 0.005, faces)
        old[kind] = {str(n): {metric: x, "psnr": 60 * x} for n, x in enumerate(levels)}
        moved = enumerate(zip(levels, noise - noise.mean(), strict=True))
        new[kind] = {str(n): {metric: x + e + shift, "psnr": 60 * x + decibels} for n, (x, e) in moved}
    return new, old


@pytest.mark.parametrize(
    ("options", "better"),
    [
        ({"heavy": (-0.01, -0.25), "mild": (0, 0)}, True),
        ({"heavy": (0.01, 0), "metric": "ssim"}, True),
        ({"heavy": (-0.01, 0), "metric": "ssim"}, False),
        ({"heavy": (0.01, 2)}, False),
        ({"heavy": (-0.0005, 2)}, False),
        ({"heavy": (-0.1, 2), "mild": (-0.1, -0.35)}, False),
        ({"heavy": (-0.1, 2), "mild": (0.01, 0)}, False),
        ({"heavy": (-0.1, 2), "faces": 29}, False),
    ],
)
def test_better_means_a_clear_gain_and_no_clear_loss_on_any_kind(options, better):
    assert judge(*scores(**options))[0] is better


@pytest.fixture
def home(tmp_path, monkeypatch, tiny_weights):
    """A stand-in for the bundled model, and a way to install a result over it."""
    bundled, model = shutil.copy(tiny_weights, tmp_path / "bundled.safetensors"), tmp_path / "new.safetensors"
    monkeypatch.setattr(install, "resolve_weights", lambda _: bundled)
    real = load_checkpoint(shipped("weights") / MODEL)

    def attempt(gain=0.05, calibrated=True, spoil=lambda comparison: None, folder=lambda path: None):
        fitted = {"calibration": real.calibration, "calibration_tensors": real.calibration_tensors}
        save_checkpoint(
            replace(load_checkpoint(tiny_weights), provenance={"new": 1}, **fitted if calibrated else {}),
            model,
        )
        sides = zip(("new", "old"), (model, bundled), scores(heavy=(-gain, 0)), strict=True)
        comparison = {side: {"sha256": sha256_of(path), "scores": x, "failed": 0} for side, path, x in sides}
        spoil(comparison)
        parts.split(
            io.BytesIO(model.read_bytes()), tmp_path / "result" / "result.json", 2**21, comparison=comparison
        )
        folder(tmp_path / "result")
        return main(["kit", "install", str(tmp_path / "result"), "-o", str(tmp_path / MODEL)])

    return Namespace(install=attempt, bundled=bundled, model=model, before=bundled.read_bytes())


def test_a_better_model_is_installed_and_the_old_one_kept(home, tmp_path):
    assert home.install() == 0 and home.bundled.read_bytes() == home.model.read_bytes()
    assert [path.read_bytes() for path in tmp_path.glob("bundled-*")] == [home.before]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"gain": -0.05}, "not shown to be better"),
        ({"calibrated": False}, "not calibrated"),
        ({"spoil": dict.clear}, "not compared"),
        ({"spoil": lambda x: x["old"].update(sha256="an earlier bundled model")}, "not compared"),
        ({"spoil": lambda x: x["new"].update(sha256="an earlier checkpoint")}, "not compared"),
        ({"spoil": lambda x: x["new"].update(failed=1)}, "failed on faces"),
    ],
)
def test_any_other_is_saved_but_never_replaces_the_bundled_one(home, tmp_path, capsys, options, cause):
    assert home.install(**options) == 1 and cause in capsys.readouterr().out
    assert home.bundled.read_bytes() == home.before
    assert (tmp_path / MODEL).read_bytes() == home.model.read_bytes()


def test_a_run_that_was_cut_short_is_calibrated_and_compared_at_home(home, tmp_path, monkeypatch):
    def refit(self, weights, track):
        return replace(
            load_checkpoint(weights),
            calibration=real.calibration,
            calibration_tensors=real.calibration_tensors,
        )

    def compare(self, weights):
        sides = zip(("new", "old"), (weights, home.bundled), scores(heavy=(-0.05, 0)), strict=True)
        return {side: {"sha256": sha256_of(path), "scores": x, "failed": 0} for side, path, x in sides}

    real = load_checkpoint(shipped("weights") / MODEL)
    monkeypatch.setattr(jobs.Finisher, "refit", refit)
    monkeypatch.setattr(jobs.Finisher, "compare", compare)
    assert home.install(calibrated=False, spoil=dict.clear) == 1
    words = ["kit", "install", str(tmp_path / "result"), "-o", str(tmp_path / MODEL)]
    assert main([*words, "--data=faces"]) == 2 and main([*words, "--data=faces", "--validation=others"]) == 0
    assert load_checkpoint(home.bundled).calibration


def test_installing_keeps_a_users_file(home, tmp_path):
    (tmp_path / MODEL).write_text("mine")
    assert home.install() == 2 and (tmp_path / MODEL).read_text() == "mine"
    assert home.bundled.read_bytes() == home.before


def test_a_result_with_a_part_missing_gives_no_model(home, tmp_path, capsys):
    assert home.install(folder=lambda path: next(path.glob("*.002")).unlink()) == 2
    assert ".002 is missing" in capsys.readouterr().err and not (tmp_path / MODEL).exists()


@pytest.fixture(scope="module")
def held_out(tmp_path_factory, portrait, faces):
    """Fifteen faces, of which one is among the training faces too."""
    folder = tmp_path_factory.mktemp("held-out")
    for index in range(14):
        Image.open(portrait).rotate(index).resize((64, 64)).save(folder / f"{index}.png")
    shutil.copy(faces / "00000" / "00000.png", folder / "twin.png")
    return folder


@pytest.fixture(scope="module")
def packed(tmp_path_factory, configs, trained, faces, held_out):
    """The bundled model in it is the small one, with the real one's calibration."""
    folder, real = tmp_path_factory.mktemp("kit"), load_checkpoint(shipped("weights") / MODEL)
    weights = shutil.copytree(shipped("weights"), folder / "weights", ignore=shutil.ignore_patterns(MODEL))
    small = load_checkpoint(trained / MODEL)
    save_checkpoint(
        replace(small, calibration=real.calibration, calibration_tensors=real.calibration_tensors),
        weights / MODEL,
    )
    words = ["kit", "pack", str(configs / "stage3.yaml"), f"--data={faces}", f"--validation={held_out}"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pack, "shipped", lambda _: weights)
        assert (
            main(
                [*words, f"--init={trained}", "--set=steps=2", "--part-size=2", f"--output={folder / 'kit'}"]
            )
            == 0
        )
    return folder / "kit"


def test_every_missing_or_damaged_part_is_named_before_anything_starts(packed, tmp_path):
    kit = shutil.copytree(packed, tmp_path / "kit")
    first, second, *_ = sorted(kit.glob("kit-*"))
    first.unlink()
    second.write_bytes(second.read_bytes()[::-1])
    words = [sys.executable, "-I", "-S", kit / "run.py", "--minutes=1", "-o", tmp_path / "result"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 2 and f"{first.name} is missing and {second.name} is damaged" in done.stderr
    assert not (tmp_path / "result").exists() and not any(map(os.path.isdir, kit.iterdir()))


def test_a_face_in_both_folders_is_only_held_out(packed, tmp_path):
    kit = parts.unpack(packed / "kit.json", tmp_path)
    assert [len(list((kit / name).iterdir())) for name in ("faces", "validation")] == [4, 15]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["tiny/stage1"], "must be of stage 2 or 3"),
        (["tiny/stage3"], "does not match the config's architecture"),
        (["adapt"], "has 3 different faces of its own, but a kit needs 15"),
    ],
)
def test_what_would_stop_the_run_stops_the_packing(trained, faces, tmp_path, capsys, words, cause):
    sources = f"--data={faces}", f"--validation={faces / '00000'}", f"--init={trained}"
    assert main(["kit", "pack", *words, *sources, "-o", str(tmp_path / "kit")]) == 2
    assert cause in capsys.readouterr().err and not (tmp_path / "kit").exists()


@pytest.mark.parametrize("name", ["run.py", "kit.json"])
def test_packing_keeps_a_users_file(faces, tmp_path, capsys, name):
    (tmp_path / name).write_text("{}")
    assert (
        main(["kit", "pack", "adapt", f"--data={faces}", f"--validation={faces}", "-o", str(tmp_path)]) == 2
    )
    assert f"{name} would be overwritten" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["{}"]


SMALLEST_JOBS = """
import pathlib, sys
sys.modules.update(dict.fromkeys(["pydantic", "imagecodecs", "av", "gradio", "isal", "onnxruntime", "typst"]))
from codeformer_evidential.training.kit import jobs, supervisor
kit = pathlib.Path.cwd()
assert jobs.__file__.startswith(str(kit))
jobs._KINDS, jobs._FEWEST_EXAMPLES = ["mixed"], 4
jobs.CalibrationSettings = lambda usual=jobs.CalibrationSettings: usual(level=0.5, damage="mild", epochs=1)
jobs.train(kit, "cpu", 0, None, jobs.time.time() + 600)
supervisor._work("finish", kit, "cpu", supervisor.latest_model(kit / "run"), {"compare": 1, "refit": 1}, 0)
"""


@pytest.mark.slow
def test_a_kits_jobs_need_no_package_that_a_rented_machine_lacks(packed, portrait, tmp_path):
    kit = parts.unpack(packed / "kit.json", tmp_path)
    subprocess.run([sys.executable, "-c", SMALLEST_JOBS], check=True, cwd=kit)
    comparison = json.loads((kit / "run" / "finish.json").read_text())
    assert comparison["new"]["sha256"] == sha256_of(kit / "run" / MODEL)
    assert (
        list(comparison["new"]["scores"]["mixed"])
        == list(comparison["old"]["scores"]["mixed"])
        == ["000000.webp"]
    )
    assert load_checkpoint(kit / "run" / MODEL).provenance["step"] == 2
    assert Restorer(kit / "run").restore(portrait).faces[0].bound is not None


QUICK_JOBS = """
import os, time
def measure(kit, device):
    return {"compare": 1, "refit": 1}
def train(kit, device, attempt, earlier, deadline):
    if not (folder := kit / "run" / "attempt-0").exists():
        folder.mkdir()
        (folder / "pid").write_text(str(os.getpid()))
        (folder / "model.safetensors").write_bytes(b"half" * 1000)
        time.sleep(60)
def finish(kit, device, trained, costs, deadline):
    (kit / "run" / "model.safetensors").write_bytes(trained.read_bytes() + b"calibrated")
    side = {"scores": {"mild": {}}}
    return {"new": side, "old": side}
"""


@pytest.mark.slow
def test_a_killed_run_leaves_a_model_and_no_process_and_the_same_command_finishes(packed, tmp_path):
    def model():
        parts.join(index, whole := io.BytesIO())
        return whole.getvalue()

    kit, index = parts.unpack(packed / "kit.json", tmp_path), tmp_path / "result" / "result.json"
    (kit / "codeformer_evidential" / "training" / "kit" / "jobs.py").write_text(QUICK_JOBS)
    words = [
        sys.executable,
        packed / "run.py",
        "--minutes=5",
        "--part-size=0.001",
        f"--work={tmp_path}",
        "-o",
        index.parent,
    ]
    with subprocess.Popen(words) as run:
        while not index.exists() and run.poll() is None:
            time.sleep(0.05)
        job = psutil.Process(int((kit / "run" / "attempt-0" / "pid").read_text()))
        run.kill()
    assert model() == b"half" * 1000 and len(parts.read_index(index)["parts"]) == 4
    subprocess.run(words, check=True)
    assert model().endswith(b"halfcalibrated") and (not job.is_running() or job.status() == "zombie")


class Job(threading.Thread):
    """In place of a job's process. The script says how each call ends: a status, or None for a hang."""

    def __init__(self, script, calls, target, args):
        super().__init__()
        self.script, self.calls, self.arguments, self.exitcode = script, calls, args, None

    def run(self):
        name, kit, _, *more = self.arguments
        self.calls.append((name, *more))
        status = self.script.pop(0)
        if name == "train" and status != -11:
            (kit / "run" / f"attempt-{more[0]}").mkdir(exist_ok=True)
            (kit / "run" / f"attempt-{more[0]}" / MODEL).write_text(f"attempt {more[0]}")
        if name == "measure" and status == 0:
            (kit / "run" / "measure.json").write_text('{"refit": 60, "compare": 40}')
        self.exitcode = status

    def kill(self):
        pass


@pytest.fixture
def supervise(tmp_path, monkeypatch):
    (kit := tmp_path / "kit").mkdir()
    (kit / "config.json").write_text('{"check_minutes": 0.001}')
    monkeypatch.setattr(supervisor, "_STALLED", 0.05)

    def run(*script, minutes=30, spent=0):
        left, calls, started = list(script), [], time.time() - spent
        context = Namespace(Process=lambda **options: Job(left, calls, **options))
        monkeypatch.setattr(supervisor.multiprocessing, "get_context", lambda _: context)
        status = supervisor.main(
            kit, Namespace(minutes=minutes, output=tmp_path, part_size=1, device="cpu"), started
        )
        assert not left
        model = b"".join(path.read_bytes() for path in tmp_path.glob("result-*")).decode()
        ends = [round((call[-1] - started) / 60, 1) for call in calls if call[0] == "train"]
        starts = [call[2] and call[2].parent.name for call in calls if call[0] == "train"]
        return Namespace(status=status, jobs=[x[0] for x in calls], starts=starts, ends=ends, model=model)

    return run


def test_training_leaves_the_measured_time_for_what_follows(supervise):
    assert supervise(0, 0, 0, minutes=10).ends == [7]


def test_training_gets_its_share_of_a_budget_that_is_too_small_for_all(supervise):
    assert supervise(0, 0, 0, minutes=2).ends == [0.5]


def test_a_crash_and_a_hang_each_lead_to_another_attempt(supervise):
    run = supervise(0, -11, None, 0, 0)
    assert run.jobs == ["measure", "train", "train", "train", "finish"]
    assert run.starts == [None, None, "attempt-1"] and run.ends == [24] * 3 and run.model == "attempt 2"


def test_training_goes_on_where_the_refit_cannot_run(supervise):
    run = supervise(1, 0)
    assert (run.status, run.ends, run.model) == (1, [29.1], "attempt 0")


def test_a_refusal_is_not_tried_again_and_a_resumed_run_has_what_is_left(supervise, monkeypatch):
    monkeypatch.setattr(supervisor, "latest_model", lambda *_: None)
    assert supervise(0, 2, spent=300).status == 2
    assert supervise(2).ends == [19]


def test_a_later_attempt_is_more_careful_and_starts_from_the_latest_checkpoint(
    packed, configs, tmp_path, monkeypatch
):
    kit, runs = parts.unpack(packed / "kit.json", tmp_path), []
    monkeypatch.setattr(jobs, "train_stage", lambda config, sources, *_: runs.append((config, sources.init)))
    for attempt, earlier in ((0, None), (2, kit / "run" / "attempt-0" / MODEL)):
        jobs.train(kit, "cpu", attempt, earlier, time.time() + 60)
    (first, start), (third, latest) = runs
    assert (start, latest) == (kit / "start" / MODEL, kit / "run" / "attempt-0" / MODEL)
    assert first.optimiser == read_config(configs / "stage3.yaml").optimiser
    assert (first.compile, third.compile, third.optimiser.rate) == (None, False, first.optimiser.rate / 4)
