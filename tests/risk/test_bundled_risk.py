"""The shipped calibration, and acting on it."""

import cv2
import numpy as np
import pytest
from skimage import data as samples

from codeformer_evidential.core.errors import CheckpointError
from codeformer_evidential.data.pairs import damaged, read_face
from codeformer_evidential.evaluation.probes import with_eyes_spoiled
from codeformer_evidential.risk import GRADES, Calibration

EYES = np.s_[52:68, 36:92]


@pytest.fixture(scope="module")
def restore(bundled):
    return lambda crop, **changes: bundled.restore(crop, has_aligned=True, **changes).faces[0]


@pytest.fixture(scope="module")
def crop(bundled, portrait):
    return bundled.restore(portrait).faces[0].crop


@pytest.fixture(scope="module")
def ruined(crop):
    return cv2.resize(crop, (22, 22), interpolation=cv2.INTER_AREA)


@pytest.mark.parametrize("changes", [{}, {"fidelity_weight": 0.0, "top_t": 1}], ids=["default", "codes-only"])
def test_risk_and_bound_are_true_of_unseen_faces(restore, data, changes):
    covered, ratios = [], []
    for number, kind in enumerate(["mild", "heavy"] * 3):
        clean = read_face(sorted((data / "celeba/clean").iterdir())[number])
        face = restore(read_face(sorted((data / "celeba" / kind).iterdir())[number]), **changes)
        error = np.abs(face.restored - clean.astype(float)).mean(-1)
        covered.append((error <= np.kron(face.bound, np.ones((4, 4)))).mean())
        ratios.append(face.risk.mean() / error.mean())
    assert 0.86 < np.mean(covered) < 0.95
    assert np.mean(ratios) == pytest.approx(1, abs=0.2)


def test_more_damage_gives_a_worse_grade(restore, clean_face):
    clean = clean_face(0)
    assert restore(damaged(clean, "light", 1)).grade == "close to the photo"
    assert restore(cv2.resize(clean, (12, 12), interpolation=cv2.INTER_AREA)).grade == list(GRADES)[-1]


def test_spoiling_the_eyes_raises_the_risk_there(restore, clean_face):
    crop = damaged(clean_face(0), "light", 0)
    before = restore(crop).risk[EYES].mean()
    assert all(restore(spoiled).risk[EYES].mean() > before for spoiled in with_eyes_spoiled(crop).values())


def test_strange_input_is_warned_of(restore, crop, ruined):
    assert restore(crop).warnings == restore(ruined).warnings == ()
    strangers = {
        "upside down": crop[::-1].copy(),
        "covered": with_eyes_spoiled(crop)["eyes_covered"],
        "not a face": samples.coffee()[:, :400],
    }
    for words, picture in strangers.items():
        assert words in restore(picture).warnings[0]


def test_max_risk_leaves_a_face_untouched_and_says_why(restore, ruined):
    score = restore(ruined).risk_score
    refused = restore(ruined, max_risk=score - 0.01)
    assert np.array_equal(refused.restored, refused.crop) and "above the limit" in refused.untouched
    assert restore(ruined, max_risk=score + 0.01).untouched is None


def test_cautious_keeps_the_input_where_the_risk_is_high(restore, ruined):
    bold, cautious = restore(ruined), restore(ruined, cautious=True)
    risk = cv2.resize(cv2.blur(bold.risk, (9, 9)), (512, 512))
    changes = [np.abs(face.restored - face.crop.astype(float)).mean(-1) for face in (bold, cautious)]
    high, low = risk > np.percentile(risk, 95), risk < np.percentile(risk, 10)
    assert changes[1][high].sum() < 0.25 * changes[0][high].sum()
    assert changes[1][low].sum() > 0.75 * changes[0][low].sum()


def test_alternatives_repeat_by_seed_and_differ_more_for_a_worse_photo(restore, crop, ruined):
    def spread(face):
        return np.abs(face.alternatives[0] - face.alternatives[1].astype(float)).mean()

    first, again = (restore(ruined, alternatives=2) for _ in range(2))
    assert np.array_equal(first.alternatives, again.alternatives)
    assert spread(first) > spread(restore(crop, alternatives=2)) > 0


def test_a_later_or_damaged_calibration_is_refused(bundled):
    values, tensors = bundled.pipeline.calibration.values(), bundled.pipeline.calibration.tensors()
    with pytest.raises(CheckpointError, match="calibration of mine has format version"):
        Calibration.load(values | {"format_version": 4}, tensors, "mine")
    with pytest.raises(CheckpointError, match="mine has a damaged calibration"):
        Calibration.load(values, {}, "mine")


def test_min_likeness_leaves_a_doubtful_face_alone_and_says_why(restore, crop, ruined):
    good, bad = restore(crop).likeness, restore(ruined).likeness
    assert 0 < bad < good - 0.15 < 0.85
    refused = restore(ruined, min_likeness=(good + bad) / 2)
    assert np.array_equal(refused.restored, refused.crop) and "its likeness" in refused.untouched
    assert restore(crop, min_likeness=(good + bad) / 2).untouched is None


@pytest.mark.parametrize("kind", ["mild", "heavy"])
def test_fading_hardly_moves_the_likeness(restore, clean_face, kind):
    crop = damaged(clean_face(1), kind, 0)
    faded = cv2.convertScaleAbs(crop, alpha=0.45, beta=70)
    assert restore(faded).likeness == pytest.approx(restore(crop).likeness, abs=0.05)


def test_blocks_are_blurred_for_the_network_and_ordinary_damage_is_not(restore, clean_face):
    clean = clean_face(2)
    blocks = cv2.resize(clean, (40, 40), interpolation=cv2.INTER_AREA)
    blocky = cv2.resize(blocks, (512, 512), interpolation=cv2.INTER_NEAREST_EXACT)
    prepared, plain = (restore(blocky, prepare=choice).restored for choice in (True, False))
    assert cv2.PSNR(prepared, clean) > cv2.PSNR(plain, clean) + 0.5
    assert restore(damaged(clean, "mild", 0)).preparation.blur == 0


def test_one_scratch_does_not_make_a_face_sharp(restore, crop):
    scratched = cv2.line(crop.copy(), (100, 90), (420, 440), (255, 255, 255), 2, cv2.LINE_AA)
    plain, marked = (np.abs(restore(x).restored - x.astype(float)).mean() for x in (crop, scratched))
    assert marked > 0.7 * plain > 1
