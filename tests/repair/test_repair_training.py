"""The synthetic prints, the networks' closed forms, and `train_repair`."""

import json
from dataclasses import asdict, replace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file
from skimage import color

from codeformer_evidential import CodeFormerError
from codeformer_evidential.cli import main
from codeformer_evidential.core.config import read_settings
from codeformer_evidential.core.files import shipped
from codeformer_evidential.data import holes, prints, scans
from codeformer_evidential.models import repair as networks
from codeformer_evidential.training import repair as training
from codeformer_evidential.training import repair_photos, repair_samples

NAMES = "fading", "scratches", "inpainting", "grain"
QUICK = ["steps=4", "check_every=2", "batch=2", "photos=2", "side=64", "optimiser.warm_up=0"]
QUICK += ["minutes=null", "backbone=none"]


def config_of(name):
    return shipped("configs") / "repair" / f"{name}.yaml"


@pytest.fixture
def folder(tmp_path, photo):
    (tmp_path / "photos").mkdir()
    for number in range(3):
        Image.fromarray(photo[40 * number :, :100]).save(tmp_path / "photos" / f"{number}.png")
    return tmp_path / "photos"


def test_a_curve_is_a_bezier_between_its_points_and_straight_past_them():
    knots = torch.tensor([[[-0.5, 0.5, 0.0, 0.1, 0.2, 0.7, 0.8]]])
    result = networks.apply_curves(knots, torch.tensor([[[-1, -0.5, 0, 0.5, 1]]]))
    middle = (4 * 0.1 + 6 * 0.2 + 4 * 0.7 + 0.8) / 16
    torch.testing.assert_close(result, torch.tensor([[[-0.4, 0, middle, 0.8, 1.2]]]))


def test_push_pull_keeps_what_is_known_and_spreads_a_flat_colour_exactly():
    known = torch.ones(1, 1, 64, 64)
    known[..., 10:45, 20:50] = 0
    flat = torch.tensor([0.2, -0.4, 0.9]).view(1, 3, 1, 1).expand(1, 3, 64, 64)
    torch.testing.assert_close(networks.push_pull(flat * known + 5 * (1 - known), known), flat)


def test_the_loss_measures_in_cielab():
    colours = np.random.default_rng(0).random((200, 3)) ** 2
    lab = repair_samples._lab(torch.from_numpy(colours.T[None]))[0].T
    np.testing.assert_allclose(lab, color.rgb2lab(colours), atol=0.1)


def test_a_marked_scan_differs_from_its_clean_one_where_the_change_says(photo):
    rng = np.random.default_rng(0)
    pairs = [scans.worn_pair(scans.clean_print(photo, 96, rng, 0.3), None, 1, rng) for _ in range(20)]
    marked, clean, change = map(np.stack, zip(*pairs, strict=True))
    difference = np.abs(marked - clean).max(-1)
    assert difference[change == 0].mean() < 0.002 and difference[change > 0.1].mean() > 0.1
    marked, clean, change = scans.worn_pair(scans.clean_print(photo, 96, rng, 0.3), None, 0, rng)
    assert np.array_equal(marked, clean) and not change.any()


def test_the_level_of_grain_is_its_standard_deviation():
    rng, ratios = np.random.default_rng(0), []
    for _ in range(60):
        scan, clean, (grain, jpeg, dots) = prints.add_grain(np.full((128, 128, 3), 0.5, np.float32), rng)
        if grain and not (jpeg or dots):
            ratios.append(255 * (scan - clean).std() / (2 * np.expm1(3 * grain)))
    assert len(ratios) > 5
    np.testing.assert_allclose(ratios, 1, atol=0.12)


@pytest.mark.parametrize("name", [*NAMES, "scratches-2"])
def test_the_shipped_config_is_the_one_that_made_the_shipped_weights(name):
    config = read_settings(config_of(name), training.RepairConfig)
    with safe_open(shipped("weights") / "repair" / f"{name}.safetensors", "pt") as file:
        (record,) = map(json.loads, file.metadata().values())
    assert record["config"].items() <= json.loads(json.dumps(asdict(config))).items()
    assert record["step"] == config.steps or config.minutes


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_a_run_that_is_cut_off_resumes_to_the_same_weights(name, folder, tmp_path, monkeypatch):
    def train(output):
        return training.train_repair(config_of(name), QUICK, folder, tmp_path / output, "cpu")

    monkeypatch.setattr(training, "_VALIDATION_BATCHES", 1)
    whole, step = train("whole"), training.RepairCourse.step
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            training.RepairCourse, "step", lambda *given: step(*given) if given[2].step < 3 else 1 / 0
        )
        train("cut")
    halfway = load_file(tmp_path / "cut" / whole.name)
    assert train("cut").read_bytes() == whole.read_bytes()
    final = networks.load_network(repair_samples.NETWORKS[name][0], whole).state_dict()
    assert sum(not torch.equal(final[key], halfway[key].float()) for key in final) > len(final) / 2


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("repair=stains", "repair"),
        ("side=100", "multiple of 32"),
        ("side=96", "fading takes 64"),
        ("stpes=3", "steps"),
    ],
)
def test_a_wrong_config_is_refused_before_anything_is_written(folder, tmp_path, override, message):
    with pytest.raises(CodeFormerError, match=message):
        training.train_repair(config_of("fading"), [override], folder, tmp_path / "out", "cpu")
    assert not (tmp_path / "out").exists()


def test_weights_of_no_run_are_not_overwritten(folder, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/fading.safetensors").write_bytes(b"mine")
    with pytest.raises(CodeFormerError, match="is not of a run that can resume"):
        training.train_repair(config_of("fading"), QUICK, folder, tmp_path / "out", "cpu")


def test_unreadable_photos_are_passed_over_unless_there_are_no_others(folder):
    (folder / "bad.jpg").write_bytes(b"no picture")
    photos, rng = repair_photos.find_photos(folder, 4)[0], np.random.default_rng(0)
    mixed = replace(photos, groups=(("0.png", "bad.jpg"),))
    assert all(mixed.clean(rng).shape == (256, 100, 3) for _ in range(8)) and list(mixed.skipped) == [
        "bad.jpg"
    ]
    with pytest.raises(CodeFormerError, match=r"too few usable photos\. bad\.jpg"):
        replace(photos, groups=(("bad.jpg",),)).clean(rng)


def test_labelled_prints_are_no_clean_photos_and_the_listed_ones_only_validate(folder, photo):
    for stem in ("aunt", "uncle"):
        Image.fromarray(photo).save(folder / f"{stem}.jpg")
        Image.new("L", (256, 256)).save(folder / f"{stem}.mask.png")
    (folder / "validation.txt").write_bytes(b"\xef\xbb\xbfuncle \r\n")
    learnt, held_out = repair_photos.find_photos(folder, 4)
    assert (learnt.prints, held_out.prints) == (("aunt.jpg",), ("uncle.jpg",))
    assert (learnt.groups, held_out.groups) == ((("0.png", "1.png"),), (("2.png",),))


def test_a_label_moves_with_its_print_and_a_lifted_mark_keeps_its_opacity():
    label = np.zeros((200, 200), np.uint8)
    label[:, 20::40] = label[:, 21::40] = label[:, 22::40] = label[:, 23::40] = scans.DAMAGE
    # Half way from the print's grey to the paper's white.
    source = scans.Labelled(np.where(label[..., None], 159, 51).repeat(3, 2).astype(np.uint8), label)
    for seed in range(5):
        picture, damaged, _ = source.window(96, np.random.default_rng(seed), True)
        assert picture[damaged].mean() > 0.45 and picture[~damaged].mean() < 0.23
    lifted = scans.with_real_marks(np.full((96, 96, 3), 0.6, np.float32), source, np.random.default_rng(0))
    assert lifted.max() == pytest.approx((0.6 + 1.05) / 2, abs=0.05) and np.median(lifted) == pytest.approx(
        0.6
    )


def test_holes_fall_on_eyes_and_leave_most_of_a_face():
    rng = np.random.default_rng(0)
    drawn = np.stack([holes.draw_holes(rng, 128) for _ in range(60)])
    assert drawn[:, 60, 48].mean() > 0.15 and drawn.mean() < 0.2


def test_train_takes_a_repair_config_and_refuses_the_face_models_flags(folder, tmp_path, capsys):
    words = ["train", "repair/grain", "--data", str(folder), "-o", str(tmp_path / "run")]
    assert main([*words, "--teacher", "bundled"]) == 2
    assert "--teacher is for the face model" in capsys.readouterr().err
    assert main([*words, *(f"--set={each}" for each in QUICK)]) == 0
    networks.load_network(networks.GrainNetworks, tmp_path / "run/grain.safetensors")


def test_a_run_starts_from_init_unless_its_backbone_is_another(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_VALIDATION_BATCHES", 1)
    start, config = shipped("weights") / "repair/scratches.safetensors", config_of("scratches")
    with pytest.raises(CodeFormerError, match="backbone is none, but that of"):
        training.train_repair(config, QUICK, folder, tmp_path / "run", "cpu", start)
    gently = [*QUICK[:-1], "steps=1", "optimiser.rate=1e-5"]
    old, new = map(
        load_file, (start, training.train_repair(config, gently, folder, tmp_path / "run", "cpu", start))
    )
    assert 0 < (new["head.weight"] - old["head.weight"]).abs().max() < 1e-3
