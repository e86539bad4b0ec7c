import cv2
import numpy as np
import pytest
import torch

from codeformer_evidential import Settings
from codeformer_evidential.core.errors import InputError
from codeformer_evidential.evidential import ACTIVATIONS, Opinion
from codeformer_evidential.evidential.opinion import evidence
from codeformer_evidential.media import Picture
from codeformer_evidential.restore.fusion import agreement, mean_evidence, without_grain
from codeformer_evidential.restore.video import restore_film
from codeformer_evidential.risk.draft import Draft


def restore_frames(restorer, pictures, settings, reach):
    return list(restore_film(restorer.pipeline, pictures, settings, reach))


@pytest.fixture
def frames():
    torch.manual_seed(0)
    return 4 * torch.randn(3, 5, 16), torch.rand(3, 5).softmax(0)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_fused_evidence_is_the_weighted_mean(frames, activation):
    logits, weights = frames
    expected = (evidence(logits, activation) * weights[..., None]).sum(0)
    fused = evidence(mean_evidence(logits, weights, activation), activation)
    torch.testing.assert_close(fused, expected, rtol=1e-4, atol=1e-6)


def test_softmax_logits_are_fused_as_probabilities(frames):
    logits, weights = frames
    expected = (logits.softmax(-1) * weights[..., None]).sum(0)
    torch.testing.assert_close(mean_evidence(logits, weights, "softmax").softmax(-1), expected)


def test_the_same_frame_three_times_is_no_surer(frames):
    logits, weights = frames
    fused = mean_evidence(logits[:1].expand(3, -1, -1), weights, "exp")
    torch.testing.assert_close(Opinion.from_logits(fused).vacuity, Opinion.from_logits(logits[0]).vacuity)


def test_noise_is_fused_and_motion_is_not():
    own, other = np.random.default_rng(0).normal(100, 3, (2, 64, 64)).astype(np.float32)
    other[44:50, 24:40] -= 20
    agreed = agreement(own, other)
    assert agreed[:16].mean() > 0.95
    assert agreed[22:25, 12:20].max() < 0.01


def test_a_noisy_still_flickers_half_as_much(bundled, face):
    rng, small = np.random.default_rng(0), cv2.GaussianBlur(face, (0, 0), 0.7)
    noisy = [Picture(cv2.convertScaleAbs(small + rng.normal(0, 8, small.shape))) for _ in range(4)]
    stills = [restore_frames(bundled, [picture], Settings(upscale=1), 0)[0] for picture in noisy]
    left, top, right, bottom = map(round, stills[0].faces[0].box)
    alone, fused = (
        np.abs(np.diff([r.image[top:bottom, left:right].astype(int) for r in results], axis=0)).mean()
        for results in (stills, restore_frames(bundled, noisy, Settings(upscale=1), 2))
    )
    assert fused < 0.5 * alone


def test_a_mouth_that_opens_for_one_frame_shows_in_that_frame_alone(bundled, clean_face):
    shut = cv2.resize(clean_face(0), (128, 128), interpolation=cv2.INTER_AREA)
    opened = cv2.ellipse(shut.copy(), (64, 94), (11, 5), 0, 0, 360, (30, 10, 10), -1)
    pictures = map(Picture, (shut, opened, shut))
    results = list(restore_frames(bundled, pictures, Settings(has_aligned=True), 2))
    assert [result.faces[0].number for result in results] == [0, 0, 0]
    for result, source in zip(results[:2], (shut, opened), strict=True):
        mouth = result.image[368:388, 232:284].mean()
        assert mouth == pytest.approx(source[92:97, 58:71].mean(), abs=12)


@pytest.mark.parametrize(("noise", "left"), [(0, 1), (8, 1 / np.sqrt(3))])
def test_a_sharp_face_loses_its_grain_and_nothing_else(noise, left):
    rng = np.random.default_rng(0)
    sharp = rng.uniform(60, 200, (512, 512, 3))
    own, *others = (np.rint(sharp + rng.normal(0, noise, sharp.shape)).astype(np.uint8) for _ in range(3))
    nothing = np.zeros((512, 512, 3), np.float32)
    kept = Draft(crop=own, full=nothing, amount=nothing[..., 0].copy(), signals=None, fidelity=1, top_t=1)
    draft = without_grain(kept, others, np.full((3, 32, 32), 1 / 3, np.float32), strength=1)
    assert draft.amount.any() == bool(noise)
    assert (draft.blended() - sharp).std() == pytest.approx(left * (own - sharp).std(), rel=0.02)


def test_one_frame_s_face_is_restored_as_a_photo_s(restorer, face):
    (frame,) = restore_frames(restorer, [Picture(face)], Settings(), 2)
    assert (
        np.abs(frame.faces[0].restored - restorer.restore(face).faces[0].restored.astype(int)).mean() < 0.01
    )


def test_faces_are_chosen_by_track_number(restorer, face):
    blank = cv2.GaussianBlur(face, (0, 0), 12)
    pictures = [Picture(np.hstack([left, face])) for left in (blank, face)]
    _, second = restore_frames(restorer, pictures, Settings(upscale=1, skip_faces="0"), 0)
    assert [one.number for one in second.faces] == [1]
    assert (second.image[:, :100] != face[:, :100]).any()
    np.testing.assert_array_equal(second.image[:, 150:], face[:, 22:])


def test_alternatives_are_refused(restorer):
    with pytest.raises(InputError, match="--alternatives is for photos"):
        restore_frames(restorer, [], Settings(alternatives=1), 2)
