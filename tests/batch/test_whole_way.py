"""A restorer's day: scan, split, run, correct, deliver."""

import numpy as np
import pytest
from PIL import Image

from codeformer_evidential.batch import read_manifest
from codeformer_evidential.cli import main


@pytest.mark.slow
def test_from_the_scanner_to_the_client(portrait, fill, contents, tmp_path, monkeypatch, capsys):
    def command(words):
        assert main(words.split()) == 0
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    photo = np.array(Image.open(portrait).convert("RGB").resize((240, 280)))
    bed = Image.new("RGB", (420, 760), (12, 12, 12))
    for pixels, top, angle in (photo * 0.8 + 45, 30, 6), (photo[:, ::-1] * 0.4 + 120, 400, 175):
        sheet = Image.fromarray(pixels.astype(np.uint8)).convert("RGBA")
        sheet = sheet.rotate(angle, Image.Resampling.BICUBIC, expand=True)
        bed.paste(sheet, (70, top), sheet)
    bed.save("bed.tif", dpi=(150, 150))

    command("split -i bed.tif -o prints")
    assert sorted(contents(tmp_path / "prints")) == ["bed_00.tif", "bed_01.tif"]
    restore = "restore -i prints -o out --repair auto --print-size 6x4cm --format tiff,jpg"
    command(restore)
    lines = read_manifest("out")
    assert [len(line["faces"]) for line in lines] == [1, 1] and "fading" in lines[1]["repairs"]
    before = contents(tmp_path / "out")

    hole = np.zeros(Image.open("out/final_results/bed_01.jpg").size[::-1], np.uint8)
    hole[480:510, 40:70] = 255
    recipe = b"scratch_mask: hole.png\nfaces:\n  0: {strength: 0.3}\n"
    layer = np.dstack([hole * 0] * 3 + [hole])
    fill(tmp_path / "prints", {"bed_01.tif.restore.yaml": recipe, "hole.png": layer})
    assert "1 restored, 0 with no faces, 1 skipped" in command(restore)
    after, (_, corrected) = contents(tmp_path / "out"), read_manifest("out")
    finals = [f"final_results/bed_0{number}.{kind}" for number in (0, 1) for kind in ("tiff", "jpg")]
    assert [before[name] == after[name] for name in finals] == [True, True, False, False]
    assert corrected["recipe"]["values"]["faces"] == {"0": {"strength": 0.3}}
    assert np.array(Image.open("out/repairs/bed_01.png"))[245:255, 22:34].all()

    command(f"{restore} --proof")
    for name in finals:
        with Image.open(f"out/{name}") as image:
            assert (image.width, image.info["dpi"]) == (472, (300, 300))
        assert contents(tmp_path / "out")[name] == after[name]
    assert [path.read_bytes()[:5] for path in (tmp_path / "out/proofs").iterdir()] == [b"%PDF-"] * 2
