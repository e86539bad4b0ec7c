import shutil

import numpy as np
from PIL import Image

from codeformer_evidential.cli import main
from codeformer_evidential.faces import find_faces, load_detector
from codeformer_evidential.faces.alignment import TEMPLATE


def prepare(photos, output, *flags):
    return main(["prepare", "-i", str(photos), "-o", str(output), *flags])


def test_faces_come_out_aligned_and_no_photo_replaces_another(portrait, tmp_path, capsys):
    photos, output = tmp_path / "photos", tmp_path / "faces"
    (photos / "album").mkdir(parents=True)
    shutil.copy(portrait, photos / "a.jpg")
    Image.open(portrait).rotate(15).save(photos / "album" / "a.jpg")
    (photos / "broken.jpg").write_bytes(b"\xff\xd8\xff")
    assert prepare(photos, output, "--min-face", "30") == 1
    assert "broken.jpg: failed" in capsys.readouterr().out
    crops = [np.array(Image.open(path)) for path in output.iterdir()]
    assert [crop.shape for crop in crops] == [(512, 512, 3)] * 2
    for crop in crops:
        (face,) = find_faces(crop, load_detector(), min_size=100)
        assert np.abs(face.landmarks - TEMPLATE).mean() < 10
    (retouched := next(output.iterdir())).write_bytes(b"retouched")
    assert prepare(photos, output, "--min-face", "30") == 1
    assert retouched.read_bytes() == b"retouched" and len(list(output.iterdir())) == 2


def test_small_faces_and_an_output_among_the_photos_are_refused(portrait, tmp_path, capsys):
    photos = tmp_path / "photos"
    photos.mkdir()
    shutil.copy(portrait, photos)
    assert prepare(photos, tmp_path / "faces", "--min-face", "2000") == 2
    assert "no face to train on. Faces under 2000 pixels (--min-face): 1." in capsys.readouterr().err
    assert prepare(photos, photos / "faces") == 2
    assert "lies inside" in capsys.readouterr().err and not list(tmp_path.rglob("*.png"))
