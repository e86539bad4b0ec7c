"""Repairs joined to grades: every figure and word is about the user's own photo."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from codeformer_evidential import CodeFormerError, Restorer, Settings, face_heatmap
from codeformer_evidential.data.holes import HOLE_COLOUR
from codeformer_evidential.faces.holes import holes_in
from codeformer_evidential.faces.sketch import sketched
from codeformer_evidential.media import read_picture
from codeformer_evidential.restore import wording
from codeformer_evidential.restore.step import Change, Step
from codeformer_evidential.risk.draft import pooled
from codeformer_evidential.risk.fills import hidden_share, lost_parts
from codeformer_evidential.runtime import Decoded, ModelInfo, Runtime

LEFT, RIGHT, MOUTH = ((193, 240), (70, 42)), ((319, 240), (70, 42)), ((257, 372), (120, 50))
CHEEK = (165, 320), (70, 42)
ALIGNED, GREEN = Settings(has_aligned=True), (0, 200, 0)


def ovals(*parts):
    mask = np.zeros((512, 512), np.uint8)
    for centre, sides in parts:
        cv2.ellipse(mask, (centre, sides, 0), 1, -1)
    return mask.view(bool)


def flaked(face, mask):
    return np.where(mask[..., None], np.uint8((238, 232, 220)), face)


class Toy(Runtime):
    """Gives its input back, with holes in green."""

    def __init__(self, draws_holes=False):
        self.info, self.seen = ModelInfo(draws_holes=draws_holes), []

    def run(self, crops, decoding):
        self.seen += [(crop, decoding) for crop in crops]
        return [
            Decoded(np.where((x == HOLE_COLOUR).all(-1, keepdims=True), np.uint8(GREEN), x)) for x in crops
        ]


class Edit(Step):
    name = "edit"

    def __init__(self, change=lambda pixels: pixels.copy(), **record):
        self.change, self.record = change, record

    def apply(self, picture, settings, monitor):
        return Change(replace(picture, pixels=self.change(picture.pixels)), **self.record)


@pytest.fixture(scope="module")
def photo(portrait):
    return cv2.resize(read_picture(portrait).pixels, (128, 160), interpolation=cv2.INTER_AREA)


@pytest.fixture(scope="module")
def crop(photo):
    return Restorer(Toy()).restore(photo).faces[0].crop


@pytest.fixture(scope="module")
def intact(bundled, clean_face):
    return bundled.restore(clean_face(3), ALIGNED).faces[0]


@pytest.mark.slow
def test_lost_eyes_and_mouth_are_largely_a_guess(bundled, intact):
    mask = ovals(LEFT, RIGHT, MOUTH)
    given = flaked(intact.crop, mask)
    (face,) = bundled.restore(given, ALIGNED, scratch_mask=mask).faces
    assert (intact.grade, face.grade) == ("close to the photo", "largely a guess")
    assert face.likeness < 0.5 and face.risk_score > 2 * intact.risk_score
    assert "both eyes and the mouth" in face.warnings[-1] and "was filled in" in wording.explanation(
        face.record()
    )
    np.testing.assert_array_equal(face.crop, given)
    lit = face_heatmap(face, legend=False).mean(-1)
    assert lit[mask].mean() > 170 > lit[ovals(CHEEK)].mean()
    (refused,) = bundled.restore(given, ALIGNED, scratch_mask=mask, min_likeness=0.8).faces
    assert "its likeness" in refused.untouched and wording.kind_of(refused.record()) == "largely a guess"


@pytest.mark.slow
def test_the_bound_covers_fills_on_average_over_faces(bundled, clean_face):
    mask, covered = ovals(LEFT, RIGHT, MOUTH), []
    for clean in map(clean_face, range(190, 198)):
        (face,) = bundled.restore(flaked(clean, mask), ALIGNED, scratch_mask=mask).faces
        error = np.abs(face.restored - clean.astype(float)).mean(-1)
        covered.append((error <= np.kron(face.bound, np.ones((4, 4))))[mask].mean())
    assert np.mean(covered) > 0.85


@pytest.mark.slow
def test_a_few_specks_leave_the_grade_alone(bundled, intact):
    mask = ovals(
        *(((x, y), (6, 6)) for x, y in np.random.default_rng(0).integers(130, 400, (12, 2)).tolist())
    )
    (face,) = bundled.restore(flaked(intact.crop, mask), ALIGNED, scratch_mask=mask).faces
    assert face.grade == intact.grade and face.likeness > intact.likeness - 0.06
    assert 0 < face.filled < 0.005 and not face.warnings


def test_what_a_fill_hides_counts_by_where_it_lies():
    def hidden(*parts):
        return hidden_share(pooled(np.float32(ovals(*parts))))

    assert hidden() == 0 and hidden_share(np.ones((128, 128), np.float32)) == pytest.approx(1)
    assert 5 * hidden(CHEEK) < hidden(LEFT) < hidden(LEFT, RIGHT) / 3 < hidden(LEFT, RIGHT, MOUTH) / 3
    assert lost_parts(pooled(np.float32(ovals(LEFT, CHEEK, MOUTH)))) == ["an eye", "the mouth"]


@pytest.mark.parametrize("changes", [{}, {"strength": 0.2}, {"cautious": True}, {"keep_sharp": False}])
def test_a_hole_is_shown_in_magenta_and_its_drawing_is_used_in_full(crop, changes):
    speck = np.zeros((512, 512), bool)
    speck[300:303, 300:303] = True
    runtime, hole = Toy(draws_holes=True), ovals(LEFT)
    restorer = Restorer(runtime, steps=[Edit(filled=hole | speck)])
    result = restorer.restore(crop, ALIGNED, monochrome="no", **changes)
    np.testing.assert_array_equal((runtime.seen[0][0] == HOLE_COLOUR).all(-1), hole)
    np.testing.assert_array_equal(result.image, np.where(hole[..., None], np.uint8(GREEN), crop))


def test_a_sketch_is_nearer_to_the_lost_eye_than_a_smooth_fill(clean_face):
    hole, errors = ovals(LEFT), []
    for clean in map(clean_face, range(4)):
        smooth = cv2.inpaint(clean, hole.view(np.uint8), 3, cv2.INPAINT_TELEA)
        sketch = sketched(smooth, hole)
        np.testing.assert_array_equal(sketch[~hole], clean[~hole])
        errors.append([np.abs(x - clean.astype(float))[hole].mean() for x in (sketch, smooth)])
    assert np.divide(*np.sum(errors, 0)) < 0.8


def test_any_weights_get_a_lost_eye_sketched_in_the_print_s_own_grey(crop):
    grey, hole = np.repeat(crop[..., 1:2], 3, -1), ovals(LEFT)
    restorer = Restorer(Toy(), steps=[Edit(lambda x: np.where(hole[..., None], x[300, 180], x), filled=hole)])
    (drawn,), (kept,) = (restorer.restore(grey, ALIGNED, strength=x).faces for x in (1, 0))
    assert (
        not np.ptp(drawn.restored, axis=-1).any()
        and drawn.restored[hole].std() > 8 > kept.restored[hole].std()
    )
    assert (
        drawn.risk[60, 48] > 15 and "was drawn" in drawn.warnings[0] and "only filled in" in kept.warnings[0]
    )


def test_a_crack_is_a_hole_and_a_hairline_is_not():
    def line(width):
        return cv2.line(np.zeros((512, 512), np.float32), (150, 200), (350, 300), 1, width)

    assert holes_in(line(3)) is None and holes_in(line(9))[line(9) > 0].mean() > 0.99


def test_a_face_that_barely_changed_was_barely_guessed(bundled, crop):
    ruined = cv2.resize(crop, (20, 20), interpolation=cv2.INTER_AREA)
    full, faint = (bundled.restore(ruined, ALIGNED, strength=x).faces[0] for x in (1, 0.01))
    assert full.grade != faint.grade == "close to the photo" and faint.likeness < 0.75
    assert "shows this face poorly" in wording.explanation(faint.record())


def test_a_change_of_tone_is_said_and_the_crop_is_the_user_s_own(photo, crop):
    restorer = Restorer(Toy(), steps=[Edit(lambda pixels: cv2.add(pixels, (30,) * 4), retoned=True)])
    (face,) = (result := restorer.restore(photo)).faces
    assert abs(face.crop.mean() - crop.mean()) < 3 and face.restored.mean() > crop.mean() + 25
    assert "the risk leaves tone out" in wording.explanation(face.record())
    assert "its tones were changed" in result.summary
    (kept,) = restorer.restore(photo, strength=0).faces
    assert wording.kind_of(kept.record()) == wording.REPAIRED
    assert "repairs apply to it" in restorer.restore(photo, skip_faces=[0]).of_skipped(face.box)


def test_the_share_filled_is_said_and_sorts_a_photo_with_no_face(photo):
    card, filled = np.full((40, 50, 3), 128, np.uint8), np.zeros((40, 50), bool)
    filled[:19, :20] = True
    step = Edit(
        lambda pixels: pixels + filled[..., None],
        filled=filled,
        doubtful=np.roll(filled, 25, 1),
        notes=("Hm.",),
    )
    result = Restorer(Toy(), steps=[step]).restore(card)
    assert (result.filled, result.doubtful, result.notes) == (0.19, ((25, 0, 45, 19),), ("Hm.",))
    assert (
        result.summary == "No face was restored, 19% of the photo was filled in and 1 doubtful mark was left."
    )
    sound = {"faces": [{"untouched": None, "grade": "partly a guess", "likeness": 0.6, "risk": 9}]}
    assert wording.most_guessed_first(result.record()) < wording.most_guessed_first(sound)


def test_only_a_picture_that_changed_is_marked_as_altered(photo):
    def mark(step, **changes):
        return Restorer(Toy(), steps=[step]).restore(photo, strength=0, **changes).picture.metadata.provenance

    darken = Edit(lambda pixels: pixels // 2)
    assert mark(Edit()) is None and mark(darken, protect_mask=np.ones(photo.shape[:2], bool)) is None
    assert list(mark(darken).repairs) == ["edit"]


def test_auto_runs_the_repairs_that_each_photo_needs(photo):
    class Lighten(Edit):
        name = "fading"

        def recipe(self, settings):
            return self.name in settings.repairs or None

        def needed(self, picture, settings):
            return picture.pixels.max() < 128

    pipeline = replace(Restorer(Toy()).pipeline, steps=(Lighten(lambda pixels: 2 * pixels),))
    sound, dark = (
        pipeline.restore(x, Settings(repair="auto", upscale=1, strength=0)) for x in (photo, photo // 2)
    )
    assert (sound.repairs, dark.repairs, dark.settings.repair) == ((), ("fading",), "fading")
    assert np.array_equal(sound.image, photo) and np.array_equal(dark.image, photo // 2 * 2)


def test_each_face_takes_its_own_values(photo):
    faces = {"1": {"fidelity_weight": 0.2}, 2: {"skip": True}, 3: {"strength": 0}}
    result = Restorer(runtime := Toy()).restore(np.hstack([photo] * 4), upscale=1, faces=faces)
    assert [decoding.fidelity_weight for _, decoding in runtime.seen] == [1, 0.2, 1]
    assert [(face.number, face.untouched) for face in result.faces] == [
        (0, None),
        (1, None),
        (3, "strength is 0"),
    ]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"scratch_sensitivity": 1.5}, "scratch_sensitivity is 1.5"),
        ({"fading_strength": -1}, "fading_strength is -1"),
        ({"grain_strength": 2}, "grain_strength is 2"),
        ({"tone": "sepia"}, "tone is 'sepia'"),
        ({"print_size": "15x10"}, "print_size is '15x10'"),
        ({"faces": {0: {"strength": 2}}}, "faces.0.strength is 2"),
        ({"faces": {0: {"upscale": 2}}}, "faces.0.upscale is not"),
        ({"faces": {-1: {}}}, "faces has -1"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(changes, cause):
    with pytest.raises(CodeFormerError, match=cause):
        Settings(**changes)


@pytest.mark.parametrize(("dpi", "size"), [(None, (300, 375)), (64, (64, 80))])
def test_a_print_size_sets_the_pixels_and_their_density(photo, dpi, size):
    result = Restorer(Toy()).restore(photo, print_size="2x1in", dpi=dpi)
    assert (result.picture.size, result.picture.metadata.dpi) == (size, (dpi or 300,) * 2)
    assert (
        cv2.PSNR(*(cv2.resize(x, (64, 80), interpolation=cv2.INTER_AREA) for x in (result.image, photo))) > 30
    )
