import json
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio

from codeformer_evidential.cli import main
from codeformer_evidential.evaluation.risk_quality import RiskTally


@pytest.fixture
def folders(tmp_path, portrait, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("clean", "damaged"):
        (tmp_path / name).mkdir()
    with Image.open(portrait) as photo:
        for number in range(2):
            face = photo.rotate(9 * number).resize((512, 512))
            face.save(f"clean/{number}.png")
            face.resize((40, 40)).save(f"damaged/{number}.JPG")
    return tmp_path


@pytest.fixture
def evaluate(folders, tiny_weights):
    def run(*flags, status=0):
        command = ["evaluate", "--clean", "clean", "--json", "out.json", "--weights", str(tiny_weights)]
        assert main([*command, *flags]) == status
        return json.loads((folders / "out.json").read_text()) if status < 2 else None

    return run


def test_it_measures_the_pixels_that_restore_saves(evaluate, tiny_weights, capsys):
    figures = evaluate("--degraded", "damaged", "-w", "0.3")
    assert "unrestored input" in capsys.readouterr().out
    main(
        [
            "restore",
            "-i",
            "damaged",
            "-o",
            "out",
            "--has_aligned",
            "-w",
            "0.3",
            "--weights",
            str(tiny_weights),
        ]
    )
    pairs = [
        [np.asarray(Image.open(f"{f}/{n}.png")) for f in ("clean", "out/restored_faces")] for n in range(2)
    ]
    assert figures["psnr"] == pytest.approx(np.mean([peak_signal_noise_ratio(*pair) for pair in pairs]))
    assert figures["l1"] == pytest.approx(np.mean([np.abs(a - b.astype(int)) for a, b in pairs]))
    assert (figures["calibrated"], figures["risk"]["bound"], figures["format_version"]) == (False, None, 1)


def test_a_closed_pipe_does_not_cost_the_figures(evaluate, reader_gone):
    with reader_gone():
        assert len(evaluate()["faces"]) == 2


def test_seeded_damage_repeats_whatever_else_is_in_the_folder(evaluate, folders):
    both = evaluate()["faces"]
    (folders / "clean/0.png").unlink()
    assert evaluate()["faces"] == both[1:] != evaluate("--seed", "1")["faces"]


def test_the_sweep_agrees_with_plain_runs(evaluate, folders):
    flags = "--limit", "1", "-w", "0", "--no-keep-sharp"
    sweep = evaluate(*flags, "--sweep", "--plot", "curves.png")["sweep"]
    by_blend = {(row["top_t"], row["vacuity_threshold"], row["weights"]): row["mse"] for row in sweep}
    assert by_blend[2, 0, "belief"] == evaluate(*flags, "--top-t", "2")["mse"] != by_blend[2, 0, "uniform"]
    assert by_blend[2, 0, "uniform"] != by_blend[5, 0, "uniform"]
    assert Image.open(folders / "curves.png").width == 1000


def test_a_broken_face_is_listed_and_the_rest_measured(evaluate, folders):
    (folders / "damaged/0.JPG").write_bytes(b"")
    figures = evaluate("--degraded", "damaged", status=1)
    assert figures["count"] == 1 and "0.JPG" in figures["failed"][0]["error"]


@pytest.mark.parametrize(
    ("extra", "flags", "cause"),
    [
        ("damaged/7.png", [], "7.png has no clean face"),
        ("damaged/1.png", [], "have the same name"),
        ("clean/7.png", ["--plot", "clean/0.png"], "would be overwritten"),
        ("clean/7.png", ["--json", "clean/0.png"], "would be overwritten"),
        ("clean/7.png", ["--json", "clean/0.png/a.json"], "not a writable folder"),
        ("clean/7.png", ["--json", "a.png", "--plot", "clean/../a.png"], "a .png file of its own"),
        ("clean/7.png", ["--plot", "a.pdf"], "a .png file of its own"),
        ("damaged/\x1b[2J\n.png", [], r"\x1b[2J\n.png has no clean face"),
        ("clean/7.png", ["--teacher", "bundled"], "another codebook"),
    ],
)
def test_refusals(evaluate, folders, capsys, extra, flags, cause):
    (folders / extra).touch()
    evaluate("--degraded", "damaged", *flags, status=2)
    assert cause in capsys.readouterr().err


def test_coverage_and_width_by_hand():
    """The left half is 2 levels off under a bound of 3; the right half 20 off, and an eighth of it 40."""
    restored = np.full((512, 512, 3), 2, np.uint8)
    restored[:, 256:], restored[:64, 256:] = 20, 40
    bound = np.repeat(np.float32([[3, 21]]), 64, 1).repeat(128, 0)
    tally = RiskTally(0.9)
    face = SimpleNamespace(restored=restored, signals=None, risk=bound, bound=bound, risk_score=1, grade="")
    tally.add(face, np.zeros_like(restored))
    figures = tally.figures()["bound"]
    assert (figures["coverage"], figures["width"], figures["constant_width"]) == (15 / 16, 12, 20)
