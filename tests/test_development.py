"""What docs/development.md says of adding a step."""

import re
from pathlib import Path

import numpy as np

from codeformer_evidential import Restorer
from codeformer_evidential.restore.repair import Repairs


def test_a_whole_photo_step_takes_one_file_and_one_line(tiny_weights, monkeypatch):
    manual = (Path(__file__).parents[1] / "docs" / "development.md").read_text(encoding="utf-8")
    (source,), file, steps = re.findall(r"```python\n(.*?)```", manual, re.DOTALL), {}, Repairs.steps.fget
    exec(source, file)
    monkeypatch.setattr(Repairs, "steps", property(lambda self: (*steps(self), file["Negative"]())))
    result = Restorer(tiny_weights).restore(np.full((64, 64, 3), 55, np.uint8), upscale=1)
    assert (result.image == 200).all()
    assert list(result.record()["repairs"]) == ["negative"] and result.retoned
