import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from codeformer_evidential.faces import Detection, find_faces, load_detector
from codeformer_evidential.faces.geometry import shift
from codeformer_evidential.media import Picture
from codeformer_evidential.restore.tracking import REACH, track_faces, windows


@pytest.fixture(scope="module")
def truth(face):
    return find_faces(face, load_detector())[0]


def tracked(frames, detections):
    found = iter(detections)
    return [faces for _, faces in track_faces(map(Picture, frames), lambda _: next(found))]


@given(st.integers(0, 12), st.integers(0, 5))
def test_windows_are_slices(count, reach):
    expected = [{n - at: n for n in range(count) if abs(n - at) <= reach} for at in range(count)]
    assert list(windows(range(count), reach)) == expected


def test_jitter_goes_but_a_jerk_of_the_head_is_followed(face, truth):
    rng = np.random.default_rng(0)
    moves = [shift(x, 0) for x in [0] * 6 + [4, 16, 17, 5] + [5] * 6]
    frames = [cv2.warpAffine(face, move, (128, 160), borderMode=cv2.BORDER_REPLICATE) for move in moves]
    exact = [truth.moved(move) for move in moves]
    seen = [Detection(one.box, 0.9, one.landmarks + rng.normal(0, 1, (5, 2))) for one in exact]
    steady = [faces[0] for faces in tracked(frames, [[one] for one in seen])]
    before, after = (
        np.array([a.landmarks - b.landmarks for a, b in zip(run, exact, strict=True)])
        for run in (seen, steady)
    )
    assert np.abs(after.mean(1)).max() < 0.7
    assert np.diff(after, axis=0).std() < 0.25 * np.diff(before, axis=0).std()


def test_a_short_miss_is_bridged_and_a_long_one_ends_the_track(face, truth):
    pattern = [1, 1, 0, 0, 1, *[0] * (REACH + 1), 1, 0]
    faces = tracked([face] * len(pattern), [[truth] * seen for seen in pattern])
    assert [list(frame) for frame in faces] == [[0]] * 5 + [[]] * (REACH + 1) + [[1], []]


def test_a_cut_ends_the_track_even_if_the_face_stays_put(face, truth):
    first, second = (np.hstack([face, np.full_like(face, level)]) for level in (40, 200))
    assert [list(faces) for faces in tracked([first] * 2 + [second] * 2, [[truth]] * 4)] == [
        [0],
        [0],
        [1],
        [1],
    ]


def test_another_person_in_the_same_place_is_another_track(clean_face):
    place = Detection.upright_in((78, 73, 149, 168))
    frames = [np.pad(cv2.resize(clean_face(n), (128, 128)), ((50, 200), (50, 200), (0, 0))) for n in range(8)]
    assert [list(faces) for faces in tracked(frames, [[place]] * 8)] == [[n] for n in range(8)]


def test_numbers_stay_with_the_faces_whatever_the_detector_s_order(face, truth):
    right = truth.moved(shift(128, 0))
    faces = tracked([np.hstack([face, face])] * 3, [[right], [truth, right], [right, truth]])
    assert [{n: one.centre[0] > 128 for n, one in frame.items()} for frame in faces] == [
        {0: True},
        {0: True, 1: False},
        {0: True, 1: False},
    ]
