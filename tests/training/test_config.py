import json
import re
from dataclasses import asdict, fields, is_dataclass
from pathlib import Path

import pytest

from codeformer_evidential.core.errors import SettingsError
from codeformer_evidential.core.files import shipped
from codeformer_evidential.models import BUNDLED, OFFICIAL, TINY
from codeformer_evidential.training.config import Config, find_configs, read_config
from codeformer_evidential.training.optimiser import learning_rate
from codeformer_evidential.training.state import differences

CLEAN = "stage: 2\nsteps: 1000\noptimiser:\n  rate: 0.0001\nobjective:\n  tracking: true\n"


@pytest.fixture
def read(tmp_path):
    def from_text(text, *overrides):
        (tmp_path / "config.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
        return read_config(tmp_path / "config.yaml", overrides)

    return from_text


@pytest.mark.parametrize(("size", "sizes"), [("official", OFFICIAL), ("bundled", BUNDLED), ("tiny", TINY)])
def test_each_size_has_three_stages(size, sizes):
    configs = map(read_config, find_configs(size))
    assert [(config.stage, config.architecture) for config in configs] == [(n, sizes) for n in (1, 2, 3)]


def test_the_official_schedules_change_at_the_published_steps():
    _, second, third = map(read_config, find_configs("official"))
    rates = [learning_rate(second.optimiser, n, n / second.steps) for n in (399_999, 400_000, 450_000)]
    assert rates == [1e-4, 5e-5, 2.5e-5]
    for index, step in enumerate((40_000, 80_000, 120_000)):
        before, after = (third.phase_at(n / third.steps) for n in (step - 1, step))
        assert (before, after) == third.phases[index : index + 2]


def test_every_shipped_config_is_found_by_its_name():
    for path in shipped("configs").rglob("*.yaml"):
        assert find_configs(path.relative_to(shipped("configs")).with_suffix("").as_posix()) == [path]
        assert path.parent.name in ("classify", "faces", "repair") or read_config(path).stage


def test_the_manual_names_every_key():
    def keys(settings):
        for field in fields(settings):
            yield field.name
            if is_dataclass(value := getattr(settings, field.name)):
                yield from keys(value)

    config = Config(stage=1, steps=1)
    manual = (Path(__file__).parents[2] / "docs" / "training.md").read_text(encoding="utf-8")
    assert {*keys(config), *keys(config.phases[0])} <= set(re.findall(r"[`.](\w+)(?=[`.])", manual))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("0.0001", "1e-4").replace("1000", "1e3"),
        CLEAN.replace("1000", "1_000").replace("true", "Yes"),
        CLEAN.replace("1000", "01000"),
        CLEAN.replace("1000", "1000.0"),
        "<<: [{stage: 2}, {stage: 1, steps: 5}]\n" + CLEAN.removeprefix("stage: 2\n"),
        CLEAN.replace("1000", '"1000"  # a comment'),
    ],
)
def test_a_config_means_the_same_however_it_is_saved_or_typed(read, text):
    assert read(text) == read(CLEAN)


def test_set_replaces_one_value_and_keeps_its_neighbours(read):
    config = read(CLEAN, "optimiser.clip=2", "learn=[head, encoder]", "steps=null", "minutes=5")
    assert (config.optimiser.rate, config.optimiser.clip) == (1e-4, 2)
    assert (config.learn, config.steps, config.minutes) == (("head", "encoder"), None, 5)


def test_anchors_merge_and_set_changes_only_the_place_that_it_names(read):
    text = CLEAN.replace("optimiser:", "optimiser: &fast")
    merged = read(text + "discriminator_optimiser: {<<: *fast, clip: 1}").discriminator_optimiser
    assert (merged.rate, merged.clip) == (1e-4, 1)
    config = read(text + "discriminator_optimiser: *fast", "optimiser.rate=2")
    assert (config.optimiser.rate, config.discriminator_optimiser.rate) == (2, 1e-4)


def test_every_key_of_the_first_release_reads_as_it_did(read):
    """The fixture is that release's own record of a config, with every key."""
    stored = json.loads((Path(__file__).parent / "fixtures" / "table-v1.json").read_text())["config"]
    assert not list(differences(stored, json.loads(json.dumps(asdict(read(json.dumps(stored)))))))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must hold lines of the form"),
        ("steps: 1", "stage is missing"),
        ("stage: 1", "steps or minutes must set a budget"),
        (CLEAN + "steps: 5", "steps is given twice (line 7)"),
        (CLEAN + "\tbatch: 5", "not valid YAML at line 7"),
        (CLEAN.replace(": ", ":\xa0", 1), "Replace its no-break spaces"),
        (CLEAN + "\tclip: 5", "Replace its tabs"),
        (f"```yaml\n{CLEAN}```", "Delete its ``` lines"),
        (CLEAN + "colour: red", "'colour' is an unknown key. Known: stage"),
        (CLEAN + "batch: 1,000", "batch is '1,000', but must be a number"),
        (CLEAN + "batch: 2.5", "must be a whole number"),
        (CLEAN + "batch: 10.000", "batch is 10.000, which is ambiguous"),
        (CLEAN + "phases: [{top_t: [1.000]}]", "phases.top_t is 1.000, which is ambiguous"),
        (CLEAN + "batch: inf", "batch"),
        (CLEAN + "learn: " + "\n" + "- " * 3000, "nested too deeply"),
        (CLEAN + "<<: 3", "<< must name the anchor of a section"),
        (CLEAN + "architecture: huge", "must be one of official, bundled, tiny"),
        (CLEAN + "phases: [{damag: old}]", "Did you mean phases.damage?"),
        (CLEAN + "precision: [auto]", "precision must be one value"),
        (CLEAN + "  memory: maybe", "objective.memory is 'maybe', but must be true or false"),
        (CLEAN + "  read_out: tanh", "must be one of relu, softplus, exp, selu, softmax."),
        (CLEAN + "batch: [2]", "batch must be one value"),
        (CLEAN + "ema: nan", "ema is nan"),
        (CLEAN + "picture: 3", "picture must be a section"),
        (CLEAN + "learn: [fusion]", "which stage 2 never runs"),
        (CLEAN + "best_by: perceptual", "this run has no picture.lpips"),
        (CLEAN + "phases: [{damage: soot}]", "phases.damage is ['soot']"),
        (CLEAN + "phases: [{start: 0.5}]", "phases must start at 0"),
        (CLEAN + "  read_out: relu", "tracking needs read_out: exp"),
        (CLEAN.replace("tracking: true", "read_out: relu"), "not defined for relu"),
        (CLEAN.encode() + b"# caf\xe9\n", "not YAML text in UTF-8"),
    ],
    ids=lambda value: repr(value[-30:]),
)
def test_a_wrong_config_is_refused_by_name(read, text, message):
    with pytest.raises(SettingsError, match=f"config.yaml: .*{re.escape(message)}"):
        read(text)
