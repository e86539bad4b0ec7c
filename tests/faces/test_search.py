import sys

import cv2
import numpy as np
import pytest

from codeformer_evidential.core.errors import CheckpointError, SettingsError
from codeformer_evidential.faces import crop_face, find_faces, fit_alignment, load_detector
from codeformer_evidential.faces.geometry import quarter_turns
from codeformer_evidential.media import read_picture

COUNTS = {"00": 4, "01": 4, "02": 4, "06": 2, "scratched-d": 2, "old-d": 0, "solvay-1927": 29}


@pytest.fixture(scope="module")
def detector():
    return load_detector()


@pytest.fixture(scope="module")
def photo(portrait):
    return read_picture(portrait).pixels


def only_crop(pixels, detector):
    (face,) = find_faces(pixels, detector)
    return crop_face(pixels, fit_alignment(face.landmarks)).astype(int)


@pytest.mark.slow
def test_face_counts_in_real_photos(data, detector):
    paths = sorted((data / "photos" / "whole").iterdir())
    found = {path.stem: len(find_faces(read_picture(path).pixels, detector)) for path in paths}
    assert len(found) == 15
    assert found == {name: COUNTS.get(name, 1) for name in found}


def test_the_bundled_detector_equals_opencv_on_the_published_file(data, detector):
    published = load_detector(str(next((data / "detectors").glob("*.onnx"))))
    group = read_picture(data / "photos" / "whole" / "solvay-1927.png").pixels[:400, :700]
    for pixels in (group, cv2.resize(group[150:300, :250], None, fx=4, fy=4)):
        ours, theirs = (
            np.array([[*face.box, 100 * face.score, *face.landmarks.ravel()] for face in each(pixels, 0.5)])
            for each in (detector, published)
        )
        assert len(ours) > 1
        np.testing.assert_allclose(ours, theirs, atol=0.05)


def test_without_onnx_runtime_opencv_finds_the_same_face(detector, photo, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    (one,), (two,) = find_faces(photo, detector), find_faces(photo, load_detector())
    np.testing.assert_allclose(one.landmarks, two.landmarks, atol=0.05)


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_turned_photo_gives_the_same_upright_face(detector, photo, turns):
    (upright,), (turned,) = (find_faces(x, detector) for x in (photo, np.rot90(photo, turns).copy()))
    expected = upright.moved(quarter_turns(turns, photo.shape[1], photo.shape[0]))
    assert np.abs(turned.landmarks - expected.landmarks).max() < 0.05 * upright.size


@pytest.mark.parametrize("edge", ["left", "top", "right", "bottom"])
def test_a_face_cut_by_the_frame_is_found(detector, photo, edge):
    (face,) = find_faces(photo, detector)
    left, top, right, bottom = (np.array(face.box) + np.array([1, 1, -1, -1]) * face.size / 12).astype(int)
    parts = {"left": photo[:, left:], "top": photo[top:], "right": photo[:, :right], "bottom": photo[:bottom]}
    assert len(find_faces(np.ascontiguousarray(parts[edge]), detector)) == 1


def test_a_face_that_fills_a_large_frame_is_one_face(detector, photo):
    close = only_crop(photo, detector)[80:480, 90:420].astype(np.uint8)
    (face,) = find_faces(cv2.resize(close, None, fx=5, fy=5), detector)
    assert face.size > 1400


def test_a_small_face_on_the_border_of_two_tiles_is_found_once(detector, photo):
    small = cv2.resize(only_crop(photo, detector).astype(np.uint8), (48, 48), interpolation=cv2.INTER_AREA)
    scan = np.full((2000, 2400, 3), 120, np.uint8)
    scan[1896:1944, 1896:1944] = small
    (face,) = find_faces(scan, detector)
    assert face.centre == pytest.approx((1920, 1922), abs=5)


def test_tiny_faces_beside_a_large_one_are_found(detector, clean_face):
    scan = np.full((2000, 2400, 3), 120, np.uint8)
    scan[1000:1512, 1000:1512] = clean_face(0)
    for number, side in enumerate([44, 44, 32, 32], 1):
        small = cv2.resize(clean_face(number), (side, side), interpolation=cv2.INTER_AREA)
        scan[300 : 300 + side, 400 * number : 400 * number + side] = small
    assert len(find_faces(scan, detector)) == 5
    assert len(find_faces(scan, detector, min_size=60)) == 1


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (200, 200)])
def test_noise_has_no_face(detector, shape):
    assert (
        find_faces(np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8), detector) == []
    )


def test_a_wrong_detector_is_named(tmp_path):
    with pytest.raises(SettingsError, match="nonsense"):
        load_detector("nonsense")
    (tmp_path / "cut.onnx").write_bytes(b"not a network")
    with pytest.raises(CheckpointError, match=r"cut\.onnx"):
        load_detector(str(tmp_path / "cut.onnx"))
