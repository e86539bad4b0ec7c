"""The page, as a visitor uses it in Chromium."""

import io
import os
import random
import re
import shlex
import shutil
import subprocess
import zipfile
from base64 import b64decode
from contextlib import chdir
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from codeformer_evidential.batch.report.previews import jpeg
from codeformer_evidential.cli import main
from codeformer_evidential.media import read_picture
from codeformer_evidential.restore.step import Change, Step

pytestmark = pytest.mark.slow

LIKE_HTML = "<img src=x onerror=alert(1)>${1+1}{{value}}.jpg"
SIDECAR = """<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:photoshop="http://ns.adobe.com/photoshop/1.0/" photoshop:Headline="{}"/>
</rdf:RDF></x:xmpmeta>"""
DESKTOP, PHONE = {"width": 1100, "height": 900}, {"width": 360, "height": 740}
USUAL = {"Fidelity": "0.5", "Strength": "1", "Scale": "1", "Face detection": "0.7", "Vacuity": "0"}


@pytest.fixture(scope="module")
def shared_page(visit, address):
    """Loading it is the slow part, so the tests share it."""
    with visit(address, viewport=DESKTOP, reduced_motion="reduce") as page:
        yield page


@pytest.fixture
def page(shared_page):
    """On the first tab, with no photo, and with Advanced open."""
    (page := shared_page).set_viewport_size(DESKTOP)
    expect(page.locator("#message")).not_to_be_empty()
    page.evaluate("desk.change({ photo: null, album: [], editsByEntry: {}, view: 'compare', layer: 'risk' })")
    tab(page, "One photo")
    if page.get_by_label("Top-t").is_hidden():
        page.get_by_text("Advanced", exact=True).click()
    page.get_by_label("tiny.safetensors").check()
    for name, value in USUAL.items():
        slide(page, name, value)
    for switch in page.locator("#auto, #fading, #scratches, #grain").locator("input:checked").all()[::-1]:
        switch.click()
    view(page, "compare")
    return page


def tab(page, name):
    page.get_by_role("tab", name=name).dispatch_event("click")


def view(page, name):
    page.locator(f"[data-view={name}]").dispatch_event("click")


def slide(page, name, value):
    page.get_by_label(f"range slider for {name}").fill(str(value))


def add(page, box, *files):
    """Paths, or names with their bytes."""
    named = (file if isinstance(file, tuple) else (file.name, file.read_bytes()) for file in files)
    sent = [{"name": name, "mimeType": "image/jpeg", "buffer": data} for name, data in named]
    page.locator(f"#{box} input").set_input_files(sent)


def says(page, text):
    expect(page.locator("#message")).to_contain_text(re.compile(text, re.S))


def line(page, having=""):
    """The command, which is shown only when the picture is up to date."""
    expect(box := page.locator("#command textarea")).to_have_value(re.compile(f"-o .*{having}"))
    return box.input_value()


def download(page, label):
    with page.expect_download() as started:
        page.get_by_role("button", name=label).first.click()
    return started.value


def saved(page, label="Download the restored photo"):
    return np.array(Image.open(download(page, label).path()))


def shown(page, selector):
    data = page.locator(selector).first.get_attribute("src").partition(",")[2]
    return np.array(Image.open(io.BytesIO(b64decode(data))), int)


def commanded(page, folder, photo):
    """What the shown command writes, in a folder with the photo and the masks that the page offers."""
    words = shlex.split(line(page))
    shutil.copy(photo, folder)
    for mask in page.get_by_role("button", name=re.compile("Download the .* mask")).all_inner_texts():
        (file := download(page, mask)).save_as(folder / file.suggested_filename)
    with chdir(folder):
        assert main(words[words.index("restore") :]) == 0
    return np.array(Image.open(folder / f"results/final_results/{photo.stem}.png"))


def brush(page, tool, *points):
    page.get_by_label(tool, exact=True).check()
    box = page.evaluate("(canvas.scrollIntoView(), canvas.getBoundingClientRect().toJSON())")
    for place, (x, y) in enumerate(points):
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
        place or page.mouse.down()
    page.mouse.up()


def png(size):
    Image.new("RGB", size, "skyblue").save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def restore_all(page, *files):
    tab(page, "Many photos")
    add(page, "photos", *files)
    page.get_by_role("button", name="Restore them all").click()


def latest_job(page):
    return page.locator(".job").first


def expire(temporary):
    for entry in temporary.glob("codeformer-demo-*/*/*"):
        shutil.rmtree(entry)


def test_an_unticked_face_stays_untouched_whatever_its_number(page, restorer, couple, tmp_path):
    doubted, sure = (face.score for face in restorer.restore(couple).faces)
    between = round((doubted + sure) / 2, 2)
    assert doubted < between < sure
    add(page, "photo", couple)
    says(page, "2 faces found, 2 restored. These weights are uncalibrated")
    page.get_by_label("Restore face 1").uncheck()
    slide(page, "Face detection", between)
    says(page, "1 face found, 0 restored")
    line(page, "--skip-faces 0")
    expect(page.get_by_label("Restore face 0")).not_to_be_checked()
    slide(page, "Face detection", 0.6)
    line(page, "--min-score 0.6 --skip-faces 1")
    assert download(page, "Download the restored").suggested_filename == f"{couple.stem}_restored.png"
    ours, source = saved(page), np.array(Image.open(couple))
    np.testing.assert_array_equal(ours[:, 340:], source[:, 340:])
    assert (ours != source).any()


@pytest.mark.parametrize("seed", [1, 2])
def test_after_quick_random_actions_the_page_the_command_and_the_download_agree(page, couple, tmp_path, seed):
    def press(selector):
        """Whatever is there at this moment, with no wait for it to settle."""
        page.evaluate(
            "([s, n]) => (all = document.querySelectorAll(s))[n % all.length]?.click()",
            [selector, chance.randrange(6)],
        )

    Image.open(couple).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(other := tmp_path / "other.png")
    chance, photos = random.Random(seed), [couple, other]
    actions = [
        lambda: add(page, "photo", photos.reverse() or photos[0]),
        *[lambda: press("#faces input")] * 3,
        lambda: press("#faces [data-edit]"),
        lambda: press("[data-view]"),
        lambda: press("#fading input, #cautious input, #keep_colour input"),
        lambda: slide(page, chance.choice(["Fidelity", "Strength"]), chance.randrange(1, 10) / 10),
        lambda: slide(page, "Face detection", chance.choice([0.5, 0.7, 0.8])),
        lambda: (tab(page, "Audit"), tab(page, "One photo")),
        lambda: line(page),
    ]
    add(page, "photo", couple)
    for action in chance.choices(actions, k=40):
        action()
        page.wait_for_timeout(chance.choice([0, 0, 30, 150]))
    view(page, "compare")
    ours, words = saved(page), shlex.split(line(page))
    (folder := tmp_path / "elsewhere").mkdir()
    np.testing.assert_array_equal(ours, commanded(page, folder, photos[0]))
    np.testing.assert_array_equal(
        shown(page, "#comparison img[alt=After]"), Image.open(io.BytesIO(jpeg(ours)))
    )

    def flag(name, usual):
        return words[words.index(name) + 1] if name in words else usual

    unticked = [str(n) for n, box in enumerate(page.locator("#faces input").all()) if not box.is_checked()]
    assert (flag("-i", ""), flag("--skip-faces", "")) == (photos[0].name, ",".join(unticked))
    for label, name in ("Fidelity", "-w"), ("Strength", "--strength"), ("Face detection", "--min-score"):
        assert page.get_by_label(f"range slider for {label}").input_value() == flag(name, USUAL[label])
    assert page.get_by_label("Cautious").is_checked() == ("--cautious" in words)
    assert page.locator("#fading input").is_checked() == (flag("--repair", "") == "fading")
    page.get_by_label("Cautious").uncheck()
    page.get_by_label("Keep colours").check()


def test_a_wait_shows_progress_and_a_late_answer_is_never_shown(page, held, couple, portrait):
    with held(1):
        add(page, "photo", ("new.png", couple.read_bytes()))
        expect(page.locator("#waiting")).to_contain_text("faces: 1 of 2 done")
        expect(bar := page.get_by_role("progressbar")).to_be_in_viewport()
        assert (bar.bounding_box()["height"], bar.get_attribute("value")) == (8, "0.5")
    page.get_by_text("How else might it look?").first.click()
    expect(page.get_by_alt_text("Other plausible versions of face 0")).to_be_in_viewport(ratio=0.9)
    with held():
        page.get_by_text("How else might it look?").click()
        expect(page.get_by_text("Drawing other versions")).to_be_in_viewport()
        add(page, "photo", ("next.jpg", portrait.read_bytes()))
        expect(page.locator("#photo")).to_contain_text("next.jpg")
        assert page.locator(".card, .frame").count() == 0
        expect(page.locator("#command textarea")).to_be_empty()
    says(page, "1 face found")
    assert (page.locator(".card").count(), page.locator(".others").count()) == (1, 0)


def test_an_examples_command_runs_as_pasted_from_any_folder(page, tmp_path):
    page.get_by_title("Grace Hopper").click()
    says(page, "1 restored")
    pasted = line(page)
    subprocess.run(["/bin/sh", "-c", pasted], cwd=tmp_path, env=os.environ | {"PATH": ""}, check=True)
    np.testing.assert_array_equal(
        saved(page), Image.open(tmp_path / "results/final_results/grace-hopper.png")
    )


def test_the_heatmap_and_the_cards_follow_the_layer_and_mark_no_guess_at_strength_0(page):
    page.get_by_title("Grace Hopper").click()
    page.get_by_label("graded.safetensors").check()
    says(page, "It is largely a guess")
    expect(page.locator("#faces")).to_contain_text(re.compile("Risk: 20.0.*Unlike the training faces", re.S))
    risk = shown(page, ".card img")
    page.get_by_label("Heatmap shows").select_option("dissonance")
    expect(page.locator(".card .captions")).to_have_text("BeforeAfterDissonance")
    expect(page.locator("#legend")).to_contain_text("many rival readings")
    difference = np.abs(shown(page, ".card img") - risk)
    assert difference[:, :620].max() == 0 and difference[:, 640:].mean() > 10
    page.get_by_label("Heatmap shows").select_option("risk")
    assert np.ptp(saved(page, "Download the heatmap")[:360, 110:400], axis=-1).max() > 100
    slide(page, "Strength", 0)
    says(page, "0 restored")
    for marked in shown(page, "#heatmap img"), shown(page, ".card img")[:, 660:]:
        assert np.ptp(marked, axis=-1).max() <= 2
    assert np.ptp(saved(page, "Download the heatmap")[:360, 110:400], axis=-1).max() == 0


def test_top_t_and_the_threshold_show_their_effect_and_a_wrong_value_is_marked(page, restorer, portrait):
    add(page, "photo", portrait)
    (top_t := page.get_by_label("Top-t")).fill("5")
    expect(page.locator("#codes")).to_contain_text(re.compile("top 5 mixed.*256 of 256 cells", re.S))
    for place, t in (2, 1), (3, 5):
        [face] = restorer.restore(
            portrait, fidelity_weight=0, top_t=t, vacuity_threshold=0, keep_sharp=False
        ).faces
        preview = Image.open(io.BytesIO(jpeg(face.restored)))
        np.testing.assert_array_equal(shown(page, f"#codes figure:nth-child({place}) img"), preview)
    slide(page, "Vacuity", threshold := round(float(np.median(face.vacuity)), 2))
    expect(page.locator("#codes")).to_contain_text(f"{(face.vacuity > threshold).sum()} of 256 cells")
    slide(page, "Vacuity", 1)
    expect(page.locator("#codes")).to_contain_text(re.compile("0 of 256 cells.*differ by 0.0 levels", re.S))

    top_t.fill("1.5")
    expect(top_t).to_have_attribute("aria-invalid", "true")
    expect(page.get_by_role("alert")).to_have_text("Top-t must be a whole number of at least 1.")
    expect(page.locator("#codes")).to_be_visible()
    expect(page.locator("#command textarea")).to_be_empty()
    top_t.fill("5")
    expect(top_t).to_have_attribute("aria-invalid", "false")


def test_brushed_masks_reach_the_command_and_outlast_a_reload(page, couple, tmp_path):
    add(page, "photo", couple)
    view(page, "brush")
    expect(page.locator("#canvas")).to_be_visible()
    brush(page, "Protect", (0.1, 0.4), (0.9, 0.4))
    brush(page, "Erase", (0.6, 0.4), (0.9, 0.4))
    brush(page, "Fill", (0.1, 0.9), (0.4, 0.9))
    brush(page, "Don't fill", (0.3, 0.9), (0.4, 0.9))
    brush(page, "Fill", (0.7, 0.1))
    page.get_by_text("Undo").click()
    page.get_by_text("Clear all strokes").click()
    assert "mask" not in line(page)
    page.get_by_text("Undo").click()
    page.get_by_label("Protect", exact=True).check()
    slide(page, "Fidelity", 0.3)
    before = line(page, "-w 0.3.*--scratch-mask.*--keep-mask.*--protect-mask")
    page.reload()
    assert line(page) == before
    expect(page.get_by_label("Protect", exact=True)).to_be_checked()
    expect(page.get_by_label("range slider for Fidelity")).to_have_value("0.3")
    np.testing.assert_array_equal(ours := saved(page), commanded(page, tmp_path, couple))
    changed = (ours != np.array(Image.open(couple))).any(-1)
    assert not changed[142:146, 70:350].any() and changed[142:146, 400:500].any()
    fill = saved(page, "Download the fill mask")
    assert fill[324, 70:170].all() and not fill[324, 190:].any() and not fill[:300].any()


def test_undo_takes_back_a_stroke_even_one_that_failed_and_never_a_typed_value(page, couple):
    add(page, "photo", couple)
    view(page, "brush")
    expect(page.locator("#canvas")).to_be_visible()
    (strength := page.get_by_label("number input for Strength")).fill("")
    page.keyboard.type("0.6")
    brush(page, "Fill", (0.1, 0.9))
    line(page, "--strength 0.6.*--scratch-mask")
    page.keyboard.press("Control+z")
    assert line(page).count("mask") == 0 and strength.input_value() == "0.6"
    strength.fill("")
    strength.blur()
    line(page, "--strength 0.6")
    page.keyboard.press("Control+Shift+z")
    line(page, "--scratch-mask")

    page.evaluate("desk.addStroke({ tool: 'scratch_mask', width: 1, points: [[0, 0.5], [1, 0.5]] })")
    says(page, "This could not be restored. So much is painted with Fill[^/]*$")
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#canvas")).to_be_visible()


def test_a_doubtful_mark_is_filled_or_left_with_a_click(page, restorer, couple, monkeypatch, tmp_path):
    class Doubting(Step):
        name = "doubts"

        def recipe(self, settings):
            return settings.scratch_mask + settings.keep_mask

        def apply(self, picture, settings, monitor):
            masks = (np.array(Image.open(m)) for m in (settings.scratch_mask, settings.keep_mask) if m)
            return Change(picture=picture, doubtful=(ring | speck) & ~np.any([speck & False, *masks], axis=0))

    rows, columns = np.indices((360, 614))
    ring, speck = abs(np.hypot(rows - 320, columns - 300) - 20) < 1.5, np.hypot(rows - 320, columns - 300) < 3
    monkeypatch.setattr(
        restorer, "pipeline", replace(pipeline := restorer.pipeline, steps=(*pipeline.steps, Doubting()))
    )
    add(page, "photo", ("marked.png", couple.read_bytes()))
    says(page, "2 doubtful marks were left")
    page.get_by_role("button", name="Decide").click()
    expect(page.locator("#place-0")).to_be_in_viewport()
    page.get_by_role("button", name="Fill it").first.dblclick()
    says(page, "was filled in and 1 doubtful mark was left")
    page.get_by_role("button", name="Leave it").click()
    expect(page.locator("#details")).to_contain_text("All are decided")
    np.testing.assert_array_equal(saved(page, "Download the fill mask"), ring)
    np.testing.assert_array_equal(saved(page, "Download the keep mask"), speck)


def test_a_recipe_gives_the_command_the_same_bytes_and_loads_again(page, couple, tiny_weights, tmp_path):
    written = "fidelity_weight: 0.2\nrepair: grain\ndpi: 400\nfaces: {0: {strength: 0.5}, 1: {skip: true}}"
    add(page, "photo", (f"{couple.name}.restore (1).yaml", written.encode()), couple)
    line(page, "-w 0.2.*--repair grain.*--skip-faces 1")
    expect(page.get_by_label("range slider for Fidelity")).to_have_value("0.2")
    page.locator("#grain input").uncheck()
    page.get_by_label("Restore face 1").check()
    page.evaluate("desk.addStroke({ tool: 'protect_mask', width: 0.05, points: [[0, 0.4], [1, 0.4]] })")
    ours = download(page, "Download the restored photo").path().read_bytes()
    proof = download(page, "Download the proof").path().read_bytes()
    zipfile.ZipFile(download(page, "Download the recipe").path()).extractall(folder := tmp_path / "scans")
    assert "strength: 0.5" in next(folder.glob("*.yaml")).read_text()
    shutil.copy(couple, folder)
    job = ["restore", "-i", str(folder), "-o", str(tmp_path / "out"), "--weights", str(tiny_weights)]
    assert main([*job, "-w", "1", "--repair", "grain", "--proof"]) == 0
    assert (tmp_path / f"out/proofs/{couple.stem}.pdf").read_bytes() == proof
    assert [path.read_bytes() for path in (tmp_path / "out/final_results").iterdir()] == [ours]

    page.evaluate("desk.change({ photo: null, editsByEntry: {} })")
    slide(page, "Fidelity", 0.9)
    add(page, "photo", *folder.iterdir())
    line(page, "-w 0.2.*--protect-mask")
    assert download(page, "Download the restored photo").path().read_bytes() == ours
    restore_all(page, *folder.iterdir())
    expect(latest_job(page)).to_contain_text("1 photo restored.")
    archive = zipfile.ZipFile(download(page, "Download everything").path())
    assert archive.read(f"final_results/{couple.stem}.png") == ours


def test_a_scan_is_split_into_the_files_of_the_command(page, portrait, tmp_path):
    bed, photo = Image.new("RGB", (900, 600), "white"), Image.open(portrait).convert("RGBA")
    for left, angle in (50, 5), (480, -8):
        bed.paste(turned := photo.rotate(angle, Image.Resampling.BICUBIC, True), (left, 90), turned)
    bed.save(scan := tmp_path / "bed.png")
    add(page, "photo", scan)
    page.get_by_role("button", name="Split it").click()
    expect(page.locator("[data-slot=tray] li span")).to_have_text(["bed_00.png", "bed_01.png"])
    with page.expect_download() as started:
        page.get_by_role("link", name="Download").last.click()
    assert main(["split", "-i", str(scan), "-o", str(tmp_path / "prints")]) == 0
    assert started.value.path().read_bytes() == (tmp_path / "prints/bed_01.png").read_bytes()
    page.get_by_label("Open bed_01.png").click()
    says(page, "1 face found")
    for row in 0.3, 0.4:
        tab(page, "One photo")
        page.evaluate("(y) => desk.addStroke({ tool: 'protect_mask', width: 0.1, points: [[0.5, y]] })", row)
        corrected = download(page, "Download the restored photo").path().read_bytes()
        page.get_by_role("button", name="Use these corrections").click()
        expect(page.get_by_text("Remove all 4")).to_be_visible()
    page.get_by_role("button", name="Restore them all").click()
    expect(latest_job(page)).to_contain_text("2 photos restored.")
    assert (
        zipfile.ZipFile(download(page, "Download everything").path()).read("final_results/bed_01.png")
        == corrected
    )


def test_a_repair_is_suggested_and_its_switch_reaches_the_download(page, couple, tmp_path):
    Image.open(couple).point(lambda value: 110 + 0.4 * value).save(faded := tmp_path / "faded.png")
    add(page, "photo", faded)
    says(page, "The print looks faded")
    before = saved(page)
    page.locator("#message").get_by_role("button", name="Repair fading").click()
    line(page, "--repair fading")
    expect(page.locator("#fading input")).to_be_checked()
    expect(page.locator("#fading input")).to_be_focused()
    expect(page.locator("#message")).not_to_contain_text("looks faded")
    (folder := tmp_path / "run").mkdir()
    np.testing.assert_array_equal(after := saved(page), commanded(page, folder, faded))
    assert after.std() > 1.5 * before.std()
    page.locator("#fading input").uncheck()
    expect(page.locator("#tone")).to_be_hidden()
    page.get_by_label("Repair what it needs").check()
    page.get_by_label("neutral", exact=True).check()
    slide(page, "Fading strength", 0.5)
    line(page, "--repair auto --fading-strength 0.5 --tone neutral")
    page.get_by_label("neutral", exact=True).locator("xpath=../..").get_by_label("auto").check()
    slide(page, "Fading strength", 1)


def test_numbers_lead_to_cards_and_back_by_keyboard_with_visible_focus(page, couple):
    add(page, "photo", couple)
    number, frame = page.get_by_label("Face 1: go to its card"), page.locator("#comparison")
    number.press("Enter")
    assert 0.7 < (number.bounding_box()["x"] - (box := frame.bounding_box())["x"]) / box["width"] < 0.8
    expect(page.locator("#card-1")).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    says(page, "1 restored")
    expect(page.get_by_label("Restore face 1")).to_be_focused()
    for part in map(page.locator, ["#tick-1", "#strength [type=range]", "#cautious input", "[name=zoom]"]):
        part.focus()
        expect(part).to_have_css("outline", re.compile("solid 3px"))
    page.get_by_label("Find face 1").press("Enter")
    expect(number).to_be_focused()
    expect(number).to_be_in_viewport()


def test_on_a_phone_the_picture_stays_in_view_and_nothing_overflows_or_is_tiny(page, couple):
    page.set_viewport_size(PHONE)
    add(page, "photo", couple)
    says(page, "2 restored")
    for name in USUAL:
        page.get_by_label(f"range slider for {name}").click(trial=True)
        expect(page.locator("#comparison")).to_be_in_viewport(ratio=0.99)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    targets = page.locator("#page :is(button:not([tabindex='-1']), [type=checkbox]):visible")
    tiny = "(all) => all.filter((x) => Math.min(x.offsetWidth, x.offsetHeight) < 24).map((x) => x.outerHTML)"
    assert targets.evaluate_all(tiny) == []


def test_an_audit_of_another_tools_result(page, restorers, graded_weights, portrait, couple, tmp_path):
    (edited := Image.open(portrait).resize((614, 720))).paste("yellow", (20, 600, 120, 700))
    edited.save(after := tmp_path / "sharper.png")
    tab(page, "Audit")
    page.get_by_label("graded.safetensors").check()
    add(page, "before", portrait)
    add(page, "after", ("sky.png", png((307, 360))))
    says(page, "could not be compared. The two do not show the same picture")
    add(page, "after", after)
    says(page, "1 face found, 1 audited")
    expect(page.locator("#layer option")).to_have_text(["Risk of error", "Invented detail"])
    [face] = (audit := restorers[str(graded_weights)].audit(portrait, after)).faces
    labels = [f"{number}. {change.label}" for number, change in enumerate(audit.changes, 1)]
    expect(page.locator("#places b")).to_have_text(labels)
    expect(page.locator("#message .bad")).to_contain_text(audit.sentence)
    outline, frame = (page.locator(part).first.bounding_box() for part in ("#comparison i", "#comparison"))
    assert (outline["y"] - frame["y"]) / frame["height"] == pytest.approx(600 / 720, abs=0.03)
    expect(page.locator("#faces .card")).to_contain_text(f"Risk: {face.record()['risk']:.1f}")
    words = shlex.split(line(page))
    shutil.copy(portrait, tmp_path)
    with chdir(tmp_path):
        assert main(words[words.index("audit") :]) == 0
    written = Image.open(tmp_path / "audit/photo_heatmaps/grace-hopper.png")
    np.testing.assert_array_equal(saved(page, "Download the heatmap"), written)


def test_a_bad_photo_is_explained_and_its_name_stays_text(page):
    for data, cause in [
        (png((64, 64)), "No face was found"),
        (b"\xff\xd8\xff\xe0 and no more", "damaged|truncated"),
        (png((1200, 1000)), "1200×1000 pixels, above the limit of 1 megapixels"),
    ]:
        add(page, "photo", (LIKE_HTML, data))
        says(page, cause)
        expect(page.locator("#photo")).to_contain_text(LIKE_HTML)
    expect(page.get_by_text("Download the restored photo")).to_be_hidden()
    add(page, "photo", (LIKE_HTML, bytes(2 * 2**20 + 1)))
    expect(page.get_by_role("alert")).to_contain_text(
        f"{LIKE_HTML} was not added. It is above the limit of 2 MB"
    )


def test_an_albums_zip_keeps_each_uploads_name_and_stays_on_offer(page, held, portrait):
    sizes = {"a (2).jpg": 66, "CON.png": 67}
    photos = [("a.jpg", portrait.read_bytes()), ("a.jpg", png((65, 65)))]
    photos += [(name, png((side, side))) for name, side in sizes.items()]
    slide(page, "Fidelity", 0.7)
    restore_all(page, *photos, (LIKE_HTML, b"no picture"), (f"{LIKE_HTML}.txt", b"notes"))
    expect(job := latest_job(page)).to_contain_text("1 photo restored, 3 with no face, 1 failed.")
    expect(job).to_contain_text("with “Fidelity” 0.7, “Scale” 1")
    expect(job).to_contain_text("${1+1}{{value}}.jpg: it is not a JPEG")
    expect(job).to_contain_text(f"{LIKE_HTML}.txt: passed over")
    expect(page.locator(".card .name")).to_have_text("a.jpg, face 0")
    line(page, "-s 1")
    with held():
        page.get_by_role("button", name="Restore them all").dblclick()
        expect(job).to_contain_text("Stop")
        expect(page.get_by_role("alert")).to_be_hidden()
        archive = zipfile.ZipFile(download(page, "Download everything").path())
    results = (name for name in archive.namelist() if name.startswith("final_results/"))
    widths = {name[14:]: Image.open(archive.open(name)).width for name in results}
    assert widths == {"a.png": 307, "2/a.png": 65, "a (2).png": 66, "CON_.png": 67}
    assert b"codeformer-demo-" not in archive.read("manifest.jsonl") + archive.read("report.html")
    expect(job).to_contain_text("1 photo restored")


def test_namesakes_from_two_folders_each_keep_their_own_caption(page, tmp_path):
    tab(page, "Many photos")
    for side in 64, 65:
        sidecar = SIDECAR.format(f"Side {side}").encode()
        add(page, "photos", ("scan1.jpg", png((side, side))), (f"scan1{'.jpg' * (side % 2)}.xmp", sidecar))
    page.get_by_text("Remove all 4").wait_for()
    page.get_by_role("button", name="Restore them all").click()
    expect(latest_job(page)).to_contain_text("2 with no face")
    downloads = []
    page.on("download", lambda file: downloads.append(file))
    page.get_by_role("button", name="Download everything").first.dblclick(delay=60)
    page.wait_for_timeout(500)
    [archive] = downloads or [page.wait_for_event("download")]
    zipfile.ZipFile(archive.path()).extractall(tmp_path)
    results = [read_picture(path) for path in (tmp_path / "final_results").rglob("*.png")]
    captions = {one.size[0]: set(re.findall(rb"Side (\d+)", one.metadata.xmp)) for one in results}
    assert captions == {64: {b"64"}, 65: {b"65"}}


def test_a_job_outlives_the_page_and_goes_on_after_a_stop(page, held, visit, portrait, tmp_path):
    with held(2):
        restore_all(page, *((f"{number}.jpg", portrait.read_bytes()) for number in range(6)))
        expect(waiting := page.locator("#waiting")).to_contain_text("2 of 6 photos done")
        page.context.set_offline(True)
        expect(waiting).to_contain_text("No connection")
        page.context.set_offline(False)
        expect(waiting).to_contain_text("2 of 6 photos done")
        page.evaluate("sessionStorage.clear()")
        page.reload()
        expect(page.get_by_text("is under way: 2 of 6 photos done")).to_be_visible()
        page.get_by_role("button", name="Show it").click()
        page.get_by_role("button", name="Stop").click()
        expect(waiting).to_contain_text("Stopping")
    expect(latest_job(page)).to_contain_text("2 photos restored, 4 not done")
    zipfile.ZipFile(download(page, "Download everything").path()).extractall(tmp_path)
    missing = [f"{n}.jpg" for n in range(6) if not (tmp_path / f"final_results/{n}.png").exists()]
    expect(latest_job(page)).to_contain_text(f"not done: {', '.join(missing)}.")
    with visit((tmp_path / "report.html").as_uri()) as report:
        expect(report.locator("figure.face img").first).to_have_js_property("naturalWidth", 1024)
        expect(report.locator("#kinds")).not_to_contain_text("Failed")
        report.get_by_text("See which").click()
        expect(report.locator("article h2")).to_have_text(missing)
    with held():
        page.get_by_role("button", name="Go on with the other 4").click()
        expect(latest_job(page).get_by_role("button")).to_have_text(["Stop, and keep what is done"])
    expect(latest_job(page)).to_contain_text("6 photos restored.")
    names = zipfile.ZipFile(download(page, "Download everything").path()).namelist()
    assert sum(name.startswith("final_results/") for name in names) == 6


def test_what_has_expired_is_named_and_blocks_nothing(page, couple, temporary):
    add(page, "photo", couple)
    page.get_by_label("Restore face 0").uncheck()
    says(page, "1 restored")
    expire(temporary)
    page.get_by_text("Download the restored photo").click()
    says(page, re.escape(f"{couple.name} was deleted") + ".*Add it again")
    add(page, "photo", couple)
    says(page, "2 faces found, 1 restored")

    restore_all(page, ("old.png", png((64, 64))))
    expect(latest_job(page)).to_contain_text(re.compile("old.png.*1 with no face", re.S))
    expire(temporary)
    page.get_by_role("button", name="Download everything").first.click()
    says(page, "The results for old.png were deleted")
    expect(page.locator("#tabs")).to_contain_text("lying unused: old.png. Add them again")
    add(page, "photos", ("new.png", png((65, 65))))
    page.get_by_text("Remove all 2").wait_for()
    page.get_by_role("button", name="Restore them all").click()
    expect(latest_job(page)).to_contain_text(re.compile("new.png.*1 with no face.*old.png was deleted", re.S))


def test_axe_finds_no_serious_fault(page, serious_faults, couple):
    page.get_by_label("graded.safetensors").check()
    add(page, "photo", couple)
    for name, part in ("compare", "#heatmap"), ("brush", "#canvas"), ("codes", "#codes"):
        view(page, name)
        expect(page.locator(part)).to_be_visible()
        dark = page.evaluate("document.body.classList.toggle('dark')")
        expect(page.locator("h1")).to_have_css("color", "rgb(236, 231, 222)" if dark else "rgb(42, 38, 34)")
        assert serious_faults(page) == []
    restore_all(page, couple)
    expect(page.get_by_text("Look at these first")).to_be_visible()
    assert serious_faults(page) == []
