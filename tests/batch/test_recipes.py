import numpy as np
import pytest
from PIL import Image

from codeformer_evidential import Settings
from codeformer_evidential.batch import OutputSettings, read_manifest, restore_folder
from codeformer_evidential.batch.recipes import read_recipe, recipe_text
from codeformer_evidential.core.errors import InputError
from codeformer_evidential.restore.pipeline import Pipeline
from codeformer_evidential.restore.settings import FaceSettings

GREY, HOLE = np.full((24, 32, 3), 90, np.uint8), np.zeros((24, 32), np.uint8)
HOLE[10:14, 10:14] = 255
VALUES = {"strength": 0.5, "repair": "fading,grain", "monochrome": "no", "keep_mask": "masks/1950.png"}
VALUES |= {"faces": {1: {"skip": True}}}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (path := tmp_path / "a.jpg.restore.yaml").write_bytes(content)
        return read_recipe(path, **options).values

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        recipe_text(VALUES),
        recipe_text(VALUES | {"faces": {1: FaceSettings(skip=True)}, "max_faces": 3}),
        "Strength: .5 # less\r\nrepair: [fading, grain]\r\nmonochrome: No\r\n"
        "keep-mask: masks\\1950.png\r\nfaces: {'01': {skip: yes}}",
    ],
)
def test_a_recipe_reads_as_it_was_meant(read, text, encoding):
    assert read(text.encode(encoding)) == VALUES


@pytest.mark.parametrize("text", ["[1, 2, 30, 40]", "[[1, 2, 30, 40]]", "1,2,30,40", "['1,2,30,40']"])
def test_a_box_may_be_a_list(read, text):
    assert read(f"box: {text}".encode()) == {"box": "1,2,30,40"}


@pytest.mark.parametrize("name", ["/srv/a.png", "../a.png", "~/a.png", "C:\\a.png", "link/a.png"])
def test_a_strangers_recipe_names_no_other_file(read, tmp_path, name):
    (tmp_path / "link").symlink_to(tmp_path.parent)
    with pytest.raises(InputError, match="keep_mask must be the name of a file that came with"):
        read(f"keep_mask: {name}".encode(), confined=True)


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_bad_recipe_fails_its_photo_alone_and_names_the_key(restorer, fill, photos, out, dry_run):
    causes = {
        "strenght: 1": "'strenght' is an unknown key. Did you mean strength?",
        "strength: 0,5": "strength is '0,5'",
        "strength: 7": "strength is 7",
        "strength:0.5": "space after the colon",
        "seed: 1\nseed: 2": "seed is given twice",
        "weights: x.pth": "weights belongs to the whole job",
        "bg_upsampler: x.pth": "bg_upsampler belongs to the whole job",
        "max_megapixels: 9999": "max_megapixels belongs to the whole job",
        "keep_mask: gone.png": "keep_mask: Cannot use the mask",
        "protect_mask: turned.png": "protect_mask: The mask",
        "faces: {0: {upscale: 2}}": "'faces.0.upscale' is an unknown key",
        "faces: {0: {strength: 2}}": "faces.0.strength is 2",
        'keep_mask: "a\\0\\ud800"': "keep_mask: Cannot use the mask",
        "": "it is empty",
        "format_version: 2": "has format version 2",
    }
    if not dry_run:
        causes |= {
            "faces: {3: {strength: 0}}": "faces names face 3",
            "skip_faces: 0": "skip_faces names face 0",
        }
    fill(photos, {"good.png": GREY, "turned.png": HOLE.T})
    for number, text in enumerate(causes):
        fill(photos, {f"{number:02}.png": GREY, f"{number:02}.png.restore.yaml": text.encode()})
    *bad, good = restore_folder(restorer, photos, out, dry_run=dry_run).outcomes
    assert good.status != "failed"
    for outcome, cause in zip(bad, causes.values(), strict=True):
        assert outcome.error.startswith(f"{outcome.input}.restore.yaml: ") and cause in outcome.error


def test_only_the_photo_whose_recipe_or_mask_changed_is_redone(run, fill, photos, out, tmp_path):
    fill(photos, {"a.png": GREY, "b.png": GREY})
    run(print_size="3x2cm")
    recipe = b"upscale: 3\nscratch_mask: hole.png\n"
    for files, status in [
        ({"a.png.restore.yaml": recipe, "hole.png": HOLE}, "no_faces"),
        ({"a.png.restore.yaml": b"# Rosa\n" + recipe}, "skipped"),
        ({"hole.png": HOLE[::-1, ::-1]}, "no_faces"),
    ]:
        fill(photos, files)
        assert run(print_size="3x2cm") == {"a.png": status, "b.png": "skipped"}
    assert Image.open(out / "final_results/a.png").size == (96, 72)
    assert np.array_equal(Image.open(out / "repairs/a.png"), HOLE[::-1, ::-1])
    assert [line["recipe"] for line in read_manifest(out)] == [
        {"file": "a.png.restore.yaml", "values": {"upscale": 3, "scratch_mask": "hole.png"}},
        None,
    ]
    assert set(run(source=photos.rename(tmp_path / "moved"), print_size="3x2cm").values()) == {"skipped"}


def test_a_faces_own_values_give_the_apis_picture(run, restorer, fill, face, photos, out):
    fill(photos, {"a.png": face, "a.png.restore.yaml": b"keep_sharp: no\nfaces:\n  0:\n    strength: 0.4"})
    run(strength=0.9)
    expected = restorer.restore(face, upscale=1, keep_sharp=False, strength=0.4).image
    assert np.array_equal(Image.open(out / "final_results/a.png"), expected)


@pytest.mark.parametrize("source", ["", "a.png"])
@pytest.mark.parametrize("name", ["a.restore.yaml", "a.png.restore.yml", "a.png.restore.yaml.txt"])
def test_a_misnamed_recipe_is_pointed_out(restorer, fill, photos, out, name, source):
    fill(photos, {"a.png": 1, name: b"upscale: 3"})
    (note,) = restore_folder(restorer, photos / source, out, dry_run=True).notes
    assert note.startswith(f"{name} was not used")


def test_a_master_and_a_copy_come_from_one_computation(restorer, fill, photos, out, monkeypatch):
    def restore(*arguments, real=Pipeline.restore):
        calls.append(1)
        return real(*arguments)

    calls, settings = [], Settings(print_size="3x2in", dpi=50)
    monkeypatch.setattr(Pipeline, "restore", restore)
    fill(photos, {"a.png": GREY})
    for format in "TIF, jpeg", "jpg":
        restore_folder(restorer, photos, out, settings, OutputSettings(format=format, strip_metadata=True))
    assert len(calls) == 1 and read_manifest(out)[0]["result"] == "final_results/a.tiff"
    for name in "a.tiff", "a.jpg":
        with Image.open(out / "final_results" / name) as image:
            assert (image.size, image.info["dpi"]) == ((133, 100), (50, 50))
