from dataclasses import replace

import cv2
import numpy as np
import pytest

from codeformer_evidential.faces import Detection, find_faces, load_detector, search
from codeformer_evidential.faces.detectors import YuNet
from codeformer_evidential.faces.geometry import reduce
from codeformer_evidential.faces.verifier import face_odds


@pytest.fixture(scope="module")
def detector():
    return load_detector()


def test_unseen_faces_are_faces_only_the_right_way_up(clean_face):
    faces = [reduce(clean_face(number), 1 / 8)[0] for number in range(12)]
    assert face_odds(faces).min() > 5
    assert face_odds([face[::-1] for face in faces]).max() < 0


def test_exposure_and_a_colour_cast_hardly_matter(clean_face):
    face = reduce(clean_face(0), 1 / 8)[0]
    odds = face_odds([face, face // 2 + np.uint8([120, 60, 0])])
    assert odds[1] == pytest.approx(odds[0], rel=0.15)


@pytest.mark.parametrize(("pitch", "angles"), [(9, [45]), (13, [0]), (6, [20]), (11, [15, 75, 0])])
def test_a_face_in_a_coarse_halftone_is_found_and_aligned(detector, clean_face, pitch, angles):
    face = clean_face(24)
    y, x = np.mgrid[:512, :512] * 2 * np.pi / pitch
    turns = zip(np.cos(np.radians(angles)), np.sin(np.radians(angles)), strict=True)
    screen = np.dstack([np.cos(c * x + s * y) + np.cos(c * y - s * x) for c, s in turns])
    inks = face if len(angles) == 3 else face[..., [1, 1, 1]]
    printed = cv2.GaussianBlur((inks > 128 + 63 * screen) * np.uint8(255), (0, 0), 0.7)
    (found,), (truth,) = find_faces(printed, detector), find_faces(face, detector)
    assert np.linalg.norm(found.landmarks - truth.landmarks, axis=1).mean() < 0.04 * truth.size


def test_faces_behind_a_mask_are_kept(detector, clean_face):
    faces = np.stack([reduce(clean_face(number), 0.3)[0] for number in range(20)])
    faces[:, 90:144, 39:117] = 170, 190, 210
    assert sum(bool(find_faces(face, detector)) for face in faces) >= 18


def test_the_verifier_settles_both_ways_and_min_score_overrules_it(clean_face, monkeypatch):
    def scores(pixels, detected, min_score=0.7):
        class Fixed(YuNet):
            def __call__(self, rgb, least):
                return [replace(face, score=detected) for face in super().__call__(rgb, 0.5)]

        return [face.score for face in find_faces(pixels, Fixed(), min_score)]

    face = reduce(clean_face(0), 0.25)[0]
    assert scores(face, 0.4) == [0.8] and scores(face, 0.4, min_score=0.81) == []
    monkeypatch.setattr(search, "face_odds", lambda crops: np.full(len(crops), -20.0))
    assert scores(face, 0.84) == [] and scores(face, 0.84, min_score=0.3) == [0.42]


def test_a_detector_of_one_s_own_has_the_last_word():
    def everywhere(rgb, min_score):
        height, width = rgb.shape[:2]
        return [Detection.upright_in((0.28 * width, 0.2 * height, 0.72 * width, 0.8 * height), 0.75)]

    assert [face.score for face in find_faces(np.zeros((90, 90, 3), np.uint8), everywhere)] == [0.75]
