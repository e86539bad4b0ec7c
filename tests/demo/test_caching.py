from unittest.mock import patch

import numpy as np
import pytest

from codeformer_evidential.media import read_picture
from codeformer_evidential.restore import caching, plan
from codeformer_evidential.restore.repair import filling, scratches
from codeformer_evidential.restore.settings import Settings


@pytest.mark.slow
def test_a_change_repeats_only_the_stages_that_it_affects_and_gives_the_same_pixels(restorer, couple):
    photo, runtime = caching.OpenPhoto(restorer.pipeline, read_picture(couple)), restorer.runtime
    for changes, searches, encodings, decodings in [
        ({"skip_faces": "1"}, 1, 1, 1),
        ({}, 0, 1, 1),
        ({"strength": 0.5, "upscale": 1, "keep_colour": False}, 0, 0, 0),
        ({"fidelity_weight": 0.1, "top_t": 2}, 0, 0, 2),
        ({"only_faces": "0", "alternatives": 1, "min_score": 0.6}, 1, 0, 1),
    ]:
        with (
            patch.object(plan, "find_faces", wraps=plan.find_faces) as detect,
            patch.object(runtime, "encode", wraps=runtime.encode) as predict,
            patch.object(runtime, "decode", wraps=runtime.decode) as decode,
        ):
            result = photo.restore(Settings(**changes))
        assert (detect.call_count, predict.call_count, decode.call_count) == (searches, encodings, decodings)
        fresh = restorer.restore(couple, **changes)
        np.testing.assert_array_equal(result.image, fresh.image)
        np.testing.assert_array_equal(result.faces[0].alternatives, fresh.faces[0].alternatives)


@pytest.mark.slow
def test_a_switch_or_a_stroke_repeats_only_the_repairs_from_it_on(restorer, couple):
    photo = caching.OpenPhoto(restorer.pipeline, picture := read_picture(couple))
    corner = np.zeros(picture.pixels.shape[:2], bool)
    corner[-6:, :6] = True
    for changes, findings, fills in [
        ({"repair": "scratches", "scratch_mask": corner[::-1]}, 1, 1),
        ({"repair": "scratches", "scratch_mask": corner}, 0, 1),
        ({"repair": "scratches,fading", "scratch_mask": corner}, 0, 0),
        ({"repair": "scratches", "scratch_mask": corner, "scratch_sensitivity": 0.8}, 0, 1),
    ]:
        with (
            patch.object(scratches, "log_odds", wraps=scratches.log_odds) as find,
            patch.object(filling, "fill", wraps=filling.fill) as fill,
        ):
            result = photo.restore(Settings(**changes))
        assert (find.call_count, fill.call_count) == (findings, fills)
        np.testing.assert_array_equal(result.image, restorer.restore(couple, **changes).image)
