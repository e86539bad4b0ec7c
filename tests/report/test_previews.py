import numpy as np
from PIL import Image, ImageCms

from codeformer_evidential import Restorer, face_heatmap
from codeformer_evidential.batch.report import preview_files, write_previews


def test_previews_are_small_copies_that_keep_the_colour_profile(tiny_weights, portrait, tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.open(portrait).save(tmp_path / "photo.png", icc_profile=profile)
    result = Restorer(tiny_weights).restore(tmp_path / "photo.png", upscale=3)
    previews = write_previews(result, tmp_path / "out", "album/" + "long" * 100)

    assert {tmp_path / "out" / file for file in preview_files(previews)} == set(tmp_path.rglob("*.jpg"))
    views = {name: Image.open(tmp_path / "out" / file) for name, file in previews["photo"].items()}
    assert views["after"].size == views["heatmap"].size == (614, 720)
    assert [view.info.get("icc_profile") for view in views.values()] == [profile, profile, None, None]

    [face], [strip] = result.faces, previews["faces"]
    panes = np.hsplit(np.array(Image.open(tmp_path / "out" / strip), float), 4)
    maps = (face_heatmap(face, layer, legend=False) for layer in ("risk", "invented"))
    originals = [np.array(Image.fromarray(pixels).reduce(2)) for pixels in (face.crop, face.restored, *maps)]
    nearest = [np.argmin([abs(pane - original).mean() for pane in panes]) for original in originals]
    assert nearest == [0, 1, 2, 3]
