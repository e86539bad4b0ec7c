"""The page, as a visitor uses it in Chromium."""

import io
import json
import re
import shlex
import shutil
import zipfile

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from codeformer_evidential.cli import main

LIKE_HTML = "<img src=x onerror=alert(1)>${1+1}{{value}}.jpg"


@pytest.fixture(scope="module")
def page(visit, address):
    """Loading it is the slow part, so the tests share it."""
    with visit(address) as page:
        yield page


def add(page, box, *files):
    page.get_by_role("tab", name={"#photo": "One photo", "#photos": "Many photos"}[box]).click()
    expect(page.locator(box)).to_be_visible()
    if (clear := page.locator(box).get_by_label("Clear")).count():
        clear.click()
    expect(page.locator(box)).to_contain_text("Drop File")
    sent = [{"name": name, "mimeType": "image/jpeg", "buffer": data} for name, data in files]
    page.locator(f"{box} input[type=file]").set_input_files(sent)


def restore_all(page, *files):
    add(page, "#photos", *files)
    expect(page.locator("#photos .file-preview tr")).to_have_count(len(files))
    page.get_by_role("button", name="Restore them all").click()


def download(page, label):
    with page.expect_download() as started:
        page.get_by_text(label).click()
    return started.value


def png(size):
    Image.new("RGB", size, "skyblue").save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def test_the_download_equals_what_the_shown_command_writes(page, couple, tmp_path, monkeypatch):
    add(page, "#photo", (couple.name, couple.read_bytes()))
    expect(page.locator("#message")).to_contain_text(
        "2 faces found, 2 restored. These weights are uncalibrated"
    )
    expect(page.locator("#faces .badge")).to_have_text(["Not graded"] * 2)
    after = page.locator("#comparison img").last
    first = after.get_attribute("src")
    page.get_by_label("range slider for Fidelity").fill("0.25")
    expect(after).not_to_have_attribute("src", first)
    page.get_by_label("range slider for Scale").fill("1")
    page.get_by_label("Restore face 1").uncheck()
    expect(page.locator("#message")).to_contain_text("2 faces found, 1 restored")
    expect(line := page.locator("#command textarea")).to_have_value(re.compile("-w 0.25 -s 1 --skip-faces 1"))

    saved = download(page, "Download the restored photo")
    assert saved.suggested_filename == f"{couple.stem}_restored.png"
    shutil.copy(couple, tmp_path)
    monkeypatch.chdir(tmp_path)
    assert main(shlex.split(line.input_value())[1:]) == 0
    ours, source = np.array(Image.open(saved.path())), np.array(Image.open(couple))
    np.testing.assert_array_equal(ours, Image.open(tmp_path / "results/final_results" / couple.name))
    np.testing.assert_array_equal(ours[:, 307:], source[:, 307:])
    assert (ours[:, :307] != source[:, :307]).any()

    page.get_by_label("Restore face 1").check()
    expect(page.locator("#message")).to_contain_text("2 restored")


def test_an_example_with_its_heatmaps_alternatives_and_grade(page):
    page.get_by_role("tab", name="One photo").click()
    page.get_by_title("Grace Hopper").click()
    expect(page.locator("#message")).to_contain_text("1 face found, 1 restored")
    page.get_by_text("How else might it look?").click()
    expect(page.get_by_alt_text("Other plausible versions of face 0")).to_be_visible()

    page.get_by_text("Advanced", exact=True).click()
    page.get_by_label("Weights").click()
    page.get_by_role("option", name="graded").click()
    expect(page.locator("#message")).to_contain_text("It is largely a guess")
    expect(page.locator("#faces")).to_contain_text(re.compile("Risk: 20.0.*Unlike the training faces"))
    expect(page.locator("#legend")).to_contain_text("risk 0 to")

    page.get_by_label("Heatmap shows").click()
    page.get_by_role("option", name="vacuity").click()
    expect(page.locator("#legend")).to_contain_text("no evidence")
    tinted = page.locator("#heatmap img").get_attribute("src")
    page.get_by_label("range slider for Opacity").fill("0")
    expect(page.locator("#heatmap img")).not_to_have_attribute("src", tinted)
    clear = np.array(Image.open(download(page, "Download the heatmap").path()))[:300, 200:300]
    assert np.ptp(clear, axis=-1).max() == 0


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (png((64, 64)), "No face was found"),
        (b"\xff\xd8\xff\xe0 and no more", "damaged|truncated"),
        (png((1200, 1000)), "1200×1000 pixels, above the limit of 1 megapixels"),
    ],
    ids=["faceless", "corrupt", "too many pixels"],
)
def test_a_bad_photo_is_explained(page, data, cause):
    add(page, "#photo", (LIKE_HTML, data))
    expect(page.locator("#message")).to_contain_text(re.compile(cause))
    expect(page.locator("#photo")).to_contain_text(LIKE_HTML.removesuffix(".jpg"))
    expect(page.get_by_text("Download the restored photo")).to_be_hidden()


def test_a_file_past_the_upload_limit_is_named_as_text(page):
    add(page, "#photo", (LIKE_HTML, bytes(2 * 2**20 + 1)))
    expect(page.locator("#oversized")).to_contain_text(f"limit of 2 MB (--max-upload-mb): {LIKE_HTML}")


def test_many_photos_give_a_zip_whose_report_opens_from_disk(page, visit, portrait, tmp_path):
    photos = [("Nan & Pop.jpg", portrait.read_bytes()), ("nan & pop.jpg", png((64, 64)))]
    restore_all(page, *photos, (LIKE_HTML, b"no picture"), (f"{LIKE_HTML}.txt", b"notes"))
    outcome = page.locator("#outcome")
    expect(outcome).to_contain_text("1 photo restored, 1 with no face, 1 failed.")
    expect(outcome).to_contain_text("${1+1}{{value}}.jpg: it is not a JPEG")
    expect(outcome).to_contain_text(f"{LIKE_HTML}.txt: passed over")
    expect(page.locator("#doubtful .name")).to_have_text("Nan & Pop.jpg, face 0")
    expect(page.locator("#command textarea")).to_have_value(re.compile("-i photos "))

    zipfile.ZipFile(download(page, "Download everything").path()).extractall(tmp_path)
    results = {path.name for path in (tmp_path / "final_results").iterdir()}
    assert results == {"Nan & Pop.png", "nan & pop (2).png"}
    with visit((tmp_path / "report.html").as_uri()) as report:
        expect(report.locator("#summary")).to_contain_text("3 files, 1 face restored.")
        expect(report.locator("figure.face img")).to_have_js_property("naturalWidth", 1024)


def test_stopping_keeps_what_is_done(page, portrait):
    restore_all(page, *((f"{number}.jpg", portrait.read_bytes()) for number in range(40)))
    expect(page.locator("#outcome")).to_contain_text("of 40 photos done")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#outcome")).to_contain_text("not done because you stopped")
    archive = zipfile.ZipFile(download(page, "Download everything").path())
    records = [json.loads(line) for line in archive.read("manifest.jsonl").splitlines()]
    done = sum(record["result"] in archive.namelist() for record in records)
    assert 0 < done < 40
    expect(page.locator("#outcome")).to_contain_text(
        re.compile(f"{done} photos? restored, {40 - done} not done")
    )


def test_nothing_overflows_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.get_by_role("tab", name="One photo").click()
    page.get_by_title("Eileen Collins").click()
    expect(page.locator("#faces .card")).to_be_visible()
    for part in "#comparison", "#heatmap", "#settings", "#faces .card":
        box = page.locator(part).bounding_box()
        assert 0 <= box["x"] < box["x"] + 300 < box["x"] + box["width"] <= 360
