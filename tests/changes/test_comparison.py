import cv2
import numpy as np
import pytest
from skimage import data as samples

from codeformer_evidential.changes import Edit, compare
from codeformer_evidential.changes.edits import gravest_first, sentence
from codeformer_evidential.changes.people import is_wiped, with_face
from codeformer_evidential.changes.tone import in_tones_of

PHOTO = np.ascontiguousarray(samples.astronaut()[:400, :400])
BADGE = 288, 342, 318, 366


def byte(x):
    return np.clip(np.rint(x), 0, 255).astype(np.uint8)


def sharpened(x):
    return cv2.addWeighted(x, 2.2, cv2.GaussianBlur(x, (0, 0), 1.5), -1.2, 0)


def grainy(x):
    return byte(x + np.random.default_rng(0).normal(0, 6, (*x.shape[:2], 1)))


def local_contrast(x):
    lab = cv2.cvtColor(x, cv2.COLOR_RGB2LAB)
    lab[..., 0] = cv2.createCLAHE(2, (6, 6)).apply(lab[..., 0].copy())
    return cv2.cvtColor(lab, cv2.COLOR_LAB2RGB)


def everything(x):
    toned = byte(255 * (cv2.bilateralFilter(x, 5, 25, 3) / 255) ** [0.75, 0.9, 1.2])
    return grainy(sharpened(cv2.resize(toned[12:, 20:], None, fx=1.5, fy=1.5, interpolation=cv2.INTER_CUBIC)))


def erased(x, box):
    mask = cv2.rectangle(np.zeros(x.shape[:2], np.uint8), box[:2], box[2:], 1, -1)
    return cv2.inpaint(x, mask, 3, cv2.INPAINT_TELEA)


def lettered(x):
    return cv2.putText(x.copy(), "1944", (290, 60), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (20, 20, 20), 2)


def cracked(x):
    return cv2.polylines(
        x.copy(), [np.array([(5, 215), (90, 240), (250, 228), (390, 260)])], False, (250,) * 3, 2
    )


def holds(edit, box):
    """It covers the middle of the box, and reaches at most 12 pixels beyond it."""
    (low, high), (start, end) = np.reshape(edit.box, (2, 2)), np.reshape(box, (2, 2))
    return (
        all(low <= (start + end) / 2)
        and all(high >= (start + end) / 2)
        and all(low >= start - 12)
        and all(high <= end + 12)
    )


TOOLS = {
    "copy": (lambda x: x, set()),
    "16 bits": (lambda x: x * np.uint16(257), set()),
    "levels that clip": (lambda x: byte(1.35 * x - 25), {"tone"}),
    "sepia": (lambda x: byte((x @ [0.5, 0.4, 0.1])[..., None] * [1, 0.85, 0.7]), {"tone"}),
    "local contrast": (local_contrast, {"tone"}),
    "sharpening": (sharpened, {"sharpness"}),
    "grain": (grainy, {"grain"}),
    "a crop": (lambda x: x[20:, :370], {"framing"}),
    "everything": (everything, {"tone", "grain", "framing", "size"}),
}


@pytest.mark.parametrize("name", TOOLS)
def test_what_differs_all_over_is_named_and_is_no_change_of_content(name):
    tool, overall = TOOLS[name]
    found = compare(PHOTO, tool(PHOTO))
    assert found.edits == () and overall <= set(found.overall)
    assert set(found.overall) - overall <= ({"sharpness", "grain"} if overall - {"framing"} else set())


@pytest.mark.parametrize("name", ["copy", "local contrast", "everything"])
def test_an_erased_badge_and_a_pasted_date_are_found_whatever_else_the_tool_did(name):
    edits = compare(PHOTO, TOOLS[name][0](lettered(erased(PHOTO, BADGE)))).edits
    removed, added = sorted(edits, key=lambda edit: edit.box)
    assert (removed.kind, added.kind) == ("removed", "added")
    assert holds(removed, BADGE) and holds(added, (290, 48, 332, 62))


def test_a_mole_is_content_and_a_white_speck_is_dust():
    before = cv2.circle(PHOTO.copy(), (205, 130), 2, (90, 55, 40), -1)
    cv2.circle(before, (110, 270), 2, (255, 255, 255), -1)
    mole, speck = compare(before, PHOTO).edits
    assert (mole.kind, speck.kind) == ("removed", "repaired") and holds(mole, (203, 128, 208, 133))


def test_a_crack_is_a_repair_and_does_not_hide_what_went_with_it():
    assert {edit.kind for edit in compare(cracked(PHOTO), everything(PHOTO)).edits} == {"repaired"}
    first, *rest = compare(cracked(PHOTO), erased(PHOTO, BADGE)).edits
    assert first.kind == "removed" and holds(first, BADGE) and {edit.kind for edit in rest} == {"repaired"}


def test_a_wide_flake_is_a_repair_only_if_the_finder_knows_it():
    flake = cv2.circle(np.zeros((400, 400), np.uint8), (110, 290), 14, 1, -1) > 0
    before = np.where(flake[..., None], np.uint8(245), PHOTO)
    assert [edit.kind for edit in compare(before, PHOTO).edits] == ["removed"]
    assert [edit.kind for edit in compare(before, PHOTO, lambda _: flake).edits] == ["repaired"]


def test_the_only_dark_thing_in_a_picture_is_no_tone_curve():
    before = byte(150 + PHOTO * 0.3)
    (edit,) = compare(cv2.circle(before.copy(), (60, 60), 22, (10, 10, 10), -1), before).edits
    assert edit.kind == "removed" and holds(edit, (38, 38, 82, 82))


@pytest.mark.parametrize("size", [(8, 8), (9, 300), (40, 30)])
@pytest.mark.parametrize("blank", [False, True])
def test_tiny_and_blank_pictures_equal_themselves(size, blank):
    photo = cv2.resize(PHOTO, size, interpolation=cv2.INTER_AREA) * np.uint8(not blank)
    found = compare(photo, photo)
    assert (found.edits, found.overall) == ((), ())


def test_undoing_a_change_of_tone_gives_the_original_even_where_it_clipped():
    undone = in_tones_of(PHOTO, byte(1.35 * PHOTO - 25), np.ones((400, 400), np.uint8))
    assert cv2.absdiff(undone, PHOTO).mean() < 0.5


@pytest.mark.parametrize(
    ("side", "kind", "in_before", "in_after", "fate"),
    [
        (0, "removed", True, False, None),
        (12, "removed", True, False, "face altered"),
        (30, "altered", True, False, "face removed"),
        (60, "removed", True, True, "face removed"),
        (60, "altered", True, True, "face altered"),
        (60, "added", False, True, "face added"),
    ],
)
def test_a_change_on_a_face_is_named_by_what_became_of_the_face(side, kind, in_before, in_after, fate):
    content = np.zeros((200, 200), np.uint8)
    content[30 : 30 + side, 30 : 30 + side] = content[150:, 150:] = 1
    edits = [Edit((150, 150, 200, 200), "added", 1e6)] + [Edit((30, 30, 30 + side, 30 + side), kind)] * bool(
        side
    )
    named, found = with_face(edits, content, (20, 20, 100, 100), (in_before, in_after), False)
    assert found == fate and [edit.kind for edit in gravest_first(named)] == [*filter(None, [fate]), "added"]


def test_a_face_is_wiped_by_a_heavy_blur_and_not_by_a_light_one_or_by_fading():
    afters = cv2.GaussianBlur(PHOTO, (0, 0), 9), cv2.GaussianBlur(PHOTO, (0, 0), 2), byte(120 + 0.3 * PHOTO)
    assert [is_wiped(PHOTO, after, (178, 65, 270, 178)) for after in afters] == [True, False, False]


def test_true_detail_in_a_blurred_photo_is_sharpness_and_a_pasted_thing_still_shows():
    soft = cv2.GaussianBlur(PHOTO, (0, 0), 4)
    assert compare(soft, PHOTO).edits == ()
    (edit,) = compare(soft, cv2.circle(PHOTO.copy(), (320, 60), 12, (40, 40, 40), -1)).edits
    assert edit.kind == "added" and holds(edit, (308, 48, 332, 72))


def test_the_sentence_counts_each_kind():
    edits = [Edit((0, 0, 1, 1), kind) for kind in ("repaired", "removed", "face removed", "added", "removed")]
    assert sentence(edits, ["tone", "grain"]) == (
        "One face was removed; other content was removed in 2 places and added in 1 place; what looks like "
        "damage was repaired in 1 place; the picture also differs in tone and grain."
    )
    assert sentence([], ["tone"]).endswith("added, removed or altered; the picture differs only in tone.")
