"""`report.html`, opened from disk in Chromium."""

import os
import re

import pytest
from PIL import Image
from playwright.sync_api import expect

from codeformer_evidential.batch import read_manifest, restore_folder
from codeformer_evidential.batch.manifest import INTERRUPTED
from codeformer_evidential.batch.report import write_report
from codeformer_evidential.risk.grades import grade_of


def face(risk, number=0, **more):
    grade = grade_of(risk, more.get("likeness"))
    return {"number": number, "risk": risk, "grade": grade, "untouched": None, "warnings": []} | more


def photo(name, *faces, **more):
    return {"input": name, "status": "restored" if faces else "no_faces", "faces": list(faces)} | more


def report(folder, *records, waiting=()):
    write_report(folder, records, waiting)
    return (folder / "report.html").as_uri()


def test_it_sorts_and_filters_by_each_photos_worst_face(visit, tmp_path):
    address = report(
        tmp_path,
        photo("calm.jpg", face(1.0), face(1.0, 1), face(0.5, 2, warnings=["It may be covered."])),
        photo("spared.jpg", face(90.0, untouched="it is already sharp")),
        photo("group.jpg", face(2.0), face(40.0, 1)),
        photo("Jose\u0301.jpg", face(30.0)),
        photo("sky.jpg"),
        photo("torn.jpg", status="failed", error="It is truncated."),
    )
    with visit(address) as page:
        names = page.locator("article h2")
        expect(names).to_have_text(
            ["group.jpg", "Jose\u0301.jpg", "calm.jpg", "spared.jpg", "sky.jpg", "torn.jpg"]
        )
        expect(page.locator("#summary")).to_contain_text(
            "6 files, 6 faces restored. Look first at the 2 photos"
        )
        expect(page.locator("figcaption").first).to_contain_text("Face 1Largely a guess")
        page.get_by_role("button", name="With a warning").click()
        expect(names).to_have_text(["calm.jpg"])
        expect(page.get_by_text("It may be covered.")).to_be_visible()
        page.get_by_role("button", name="All").click()
        page.get_by_label("Risk of at least").fill("20")
        page.get_by_label("Order").select_option("safest")
        expect(names).to_have_text(["Jose\u0301.jpg", "group.jpg"])
        page.get_by_label("File name").fill("JOSÉ")
        expect(names).to_have_count(1)
        page.get_by_text("See why").click()
        expect(page.locator("article")).to_contain_text(["It is truncated."])


def test_the_order_follows_the_grade_and_an_audit_is_called_one(visit, tmp_path):
    faces = {"a": face(20.0, likeness=0.9), "b": face(3.0, likeness=0.2), "c": face(9.0, likeness=0.4)}
    records = (photo(name, one, settings={"task": "audit"}) for name, one in (faces | {"d": face(8)}).items())
    with visit(report(tmp_path, *records)) as page:
        expect(names := page.locator("article h2")).to_have_text(list("bcda"))
        expect(page.locator("figcaption").first).to_contain_text("Likeness: 0.20. Risk: 3.0.")
        expect(page.locator("header")).to_contain_text(re.compile("Audit.*4 faces audited.*who", re.DOTALL))
        page.get_by_label("Likeness of at most").fill("0.4")
        page.get_by_label("Order").select_option("safest")
        expect(names).to_have_text(list("cb"))


def test_failed_and_unfinished_photos_are_filed_as_that(visit, tmp_path):
    earlier = {"previews": {"photo": {}, "faces": []}, "notes": ["It is a stereo pair."]}
    address = report(
        tmp_path,
        photo("torn.jpg", face(30.0), status="failed", error="It is truncated.", **earlier),
        photo("begun.jpg", status="failed", error=INTERRUPTED),
        waiting=["later.jpg"],
    )
    with visit(address) as page:
        expect(page.locator("#kinds button")).to_have_text(["All · 3", "Failed · 1", "Not done · 2"])
        expect(page.locator("article").first).to_contain_text(re.compile("truncated.*stereo.*earlier run"))
        page.get_by_text("See which").click()
        expect(page.locator("article h2")).to_have_text(["begun.jpg", "later.jpg"])


def test_filters_survive_leaving_accents_do_not_count_and_namesakes_differ(visit, tmp_path):
    scans = (photo("1.jpg", face(1.0), root=f"/home/{year}/scans") for year in (1950, 1960))
    others = photo("Zoë.jpg", face(30.0)), photo("zoe.jpg", face(2.0)), photo("Łódź Straße.jpg")
    with visit(report(tmp_path, *scans, *others)) as page:
        expect(page.locator("article small")).to_have_text(["from 1950/scans", "from 1960/scans"])
        (search := page.get_by_label("File name")).fill("lodz strasse")
        expect(names := page.locator("article h2")).to_have_text(["Łódź Straße.jpg"])
        search.fill("zoe")
        expect(names).to_have_text(["Zoë.jpg", "zoe.jpg"])
        (chip := page.get_by_role("button", name="Largely a guess")).click()
        page.goto(tmp_path.as_uri())
        page.go_back()
        expect(names).to_have_text(["Zoë.jpg"])
        expect(search).to_have_value("zoe")
        expect(chip).to_have_attribute("aria-pressed", "true")


@pytest.mark.parametrize("panes", [3, 4])
def test_a_strip_of_any_release_has_its_captions(visit, tmp_path, panes):
    Image.new("RGB", (8 * panes, 8)).save(tmp_path / "strip.jpg")
    previews = {"photo": {}, "faces": ["strip.jpg"]}
    with visit(report(tmp_path, photo("a.jpg", face(1.0), previews=previews))) as page:
        expect(page.locator("img")).to_have_js_property("naturalHeight", 8)
        captions = ["Before", "After", "Risk", "Invented"][:panes]
        expect(page.locator(".captions span:visible")).to_have_text(captions)


@pytest.mark.slow
def test_axe_finds_no_serious_fault(visit, serious_faults, restorers, graded_weights, portrait, tmp_path):
    restore_folder(restorers[str(graded_weights)], portrait, tmp_path)
    others = photo("torn.jpg", status="failed", error="Cut."), photo("calm.jpg", face(1.0, likeness=0.9))
    with visit(report(tmp_path, *read_manifest(tmp_path), *others, waiting=["later.jpg"])) as page:
        page.get_by_role("button", name="Invented").click()
        expect(page.get_by_alt_text("The restored photo")).to_have_attribute("src", re.compile("invented"))
        for scheme in "light", "dark":
            page.emulate_media(color_scheme=scheme)
            assert serious_faults(page) == []


def test_odd_names_stay_text_and_their_pictures_load(visit, tmp_path):
    name, file = "</script><!--<img src=x onerror=alert(1)>$data", os.fsdecode(b"100% #1?\xe9.png")
    Image.new("RGB", (7, 5)).save(tmp_path / file)
    previews = {"photo": {"before": file}, "faces": []}
    with visit(report(tmp_path, photo(name, previews=previews, error=name))) as page:
        expect(page.locator("article h2")).to_have_text(name)
        expect(page.locator("article .note")).to_have_text(name)
        expect(page.locator("img")).to_have_js_property("naturalWidth", 7)


def test_a_long_uncalibrated_report_claims_no_grade_and_grows_as_it_is_scrolled(visit, tmp_path):
    records = (photo(f"{number}.jpg", face(number / 100, grade="uncalibrated")) for number in range(2000))
    with visit(report(tmp_path, *records), viewport={"width": 360, "height": 740}) as page:
        expect(page.locator("header")).to_contain_text("These weights are uncalibrated")
        expect(page.locator("#kinds button")).to_have_text(["All · 2,000", "Not graded · 2,000"])
        expect(page.locator("article")).to_have_count(24)
        page.locator("article").last.scroll_into_view_if_needed()
        expect(page.locator("article h2").nth(24)).to_have_text("1975.jpg")
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_share_filled_is_said_and_sorts_a_photo_with_no_face(visit, tmp_path):
    Image.new("RGB", (8, 4)).save(tmp_path / "pair.jpg")
    marks = {"doubtful": [[0, 0, 4, 4]] * 3, "previews": {"photo": {}, "faces": [], "changes": ["pair.jpg"]}}
    records = (
        photo("calm.jpg", face(1.0, likeness=0.9)),
        photo("worn.jpg", filled=0.19, repairs=["inpainting"]),
        photo(
            "spared.jpg", face(1.0, untouched="it was not chosen", repaired=True), repairs=["grain"], **marks
        ),
    )
    with visit(report(tmp_path, *records)) as page:
        expect(page.locator("article h2")).to_have_text(["worn.jpg", "calm.jpg", "spared.jpg"])
        expect(page.locator("article").first).to_contain_text(re.compile("Largely a guess.*19% of the photo"))
        page.get_by_role("button", name="With doubtful marks").click()
        expect(page.locator("article")).to_contain_text(
            re.compile("repairs changed it.*may be damage.*2 lesser places not pictured")
        )


def test_an_audit_leads_with_the_gravest_change_and_its_close_crops(visit, tmp_path):
    Image.new("RGB", (8, 4)).save(tmp_path / "pair.jpg")

    def audited(name, *kinds):
        changes = [{"box": [0, 0, 4, 4], "kind": kind} for kind in kinds]
        previews = {"photo": {}, "faces": [], "changes": ["pair.jpg"] * len(kinds)}
        return photo(
            name, changes=changes, previews=previews, sentence=f"<i>{name}", settings={"task": "audit"}
        )

    records = (
        audited("a"),
        audited("b", "repaired"),
        audited("c", *["added"] * 6),
        audited("d", "face removed"),
    )
    with visit(report(tmp_path, *records)) as page:
        expect(page.locator("article .sentence")).to_have_text([f"<i>{name}" for name in "dcba"])
        expect(page.locator("#summary")).to_contain_text("the 2 photos whose content was changed")
        expect(page.locator("figcaption").first).to_have_text("1A face is gone")
        page.get_by_role("button", name="Show 2 more places").click()
        expect(page.locator("article").nth(1).locator("img")).to_have_count(6)
