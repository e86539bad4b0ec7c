"""Random sequences of the commands that write, beside a user who does as they please with the folders."""

import itertools
import os
import random
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from codeformer_evidential import Settings
from codeformer_evidential.batch import OutputSettings, read_manifest, restore_folder
from codeformer_evidential.batch import context as job_context
from codeformer_evidential.batch.manifest import records
from codeformer_evidential.cli import main
from codeformer_evidential.core.files import hash_of

HISTORIES = int(os.environ.get("HISTORIES", 12))
INPUTS = "a.png", "a.bmp", "a_x.png", "b.png", "old/a.png"
TRAINING = """stage: 1
architecture: {patch: 16, widths: [32, 32], codes: 24, code_dim: 8, dim: 32, heads: 2, layers: 1, fusion: 32}
steps: 1
batch: 1
precision: float32
validation_faces: 1
"""


class World:
    def __init__(self, folder, restorer, seed):
        self.folder, self.spare = folder / "world", folder / "spare"
        self.photos, self.out, self.other = (self.folder / name for name in ("photos", "out", "other"))
        self.restorer, self.chance, self.mine = restorer, random.Random(seed), dict[Path, bytes]()
        self.results = {}
        """By content: its input, that input's hash, and whether a plain run on the folder made it."""
        self.write_picture(self.folder / "mask.png", np.eye(6, 8, dtype=bool))
        for _ in range(3):
            self.write_input()

    def write(self, path, content):
        self.remove(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        self.mine[path] = content

    def remove(self, path):
        if path.is_file():
            self.results.pop(path.read_bytes(), None)
            path.unlink()
        self.mine.pop(path, None)

    def write_picture(self, path, pixels):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
        self.mine[path] = path.read_bytes()

    def inputs(self):
        return [self.photos / name for name in INPUTS if (self.photos / name).exists()]

    def write_input(self):
        path = self.photos / self.chance.choice(INPUTS)
        self.write_picture(path, np.frombuffer(self.chance.randbytes(144), np.uint8).reshape(6, 8, 3))
        if self.chance.random() < 0.15:
            self.write(path, b"rotten")

    def rename_input(self):
        old, new = self.chance.choice(self.inputs()), self.photos / self.chance.choice(INPUTS)
        content = old.read_bytes()
        self.remove(old)
        self.write(new, content)

    def write_recipe(self):
        path = Path(f"{self.chance.choice(self.inputs())}.restore.yaml")
        self.remove(path) if path.exists() else self.write(path, b"upscale: %d" % self.chance.choice([3, 4]))

    def some_output(self):
        files = [path for top in (self.out, self.other) for path in sorted(top.rglob("[!.]*.*"))]
        files = [path for path in files if path.is_file() and ".partial" not in str(path)]
        return self.chance.choice(
            [x for x in files if x.name != "manifest.jsonl"] or [self.out / "notes.txt"]
        )

    def add(self):
        name = self.chance.choice(["a.png", "a.jpg", "a_x.png", "b.png", "old/a.png"])
        self.write(self.out / "final_results" / name, self.chance.randbytes(20))

    def edit(self):
        old = path.read_bytes() if (path := self.some_output()).exists() else b""
        mark = self.chance.randbytes(8)
        self.write(path, self.chance.choice([old + mark, old[:-8] + mark, mark]))

    def delete(self):
        self.remove(
            self.chance.choice([self.some_output(), self.out / "manifest.jsonl", *self.inputs()[1:2]])
        )

    def choices(self):
        formats, suffixes = ["png", "png", "jpg", "tiff,jpg"], ["", "", "x"]
        saving = OutputSettings(format=self.chance.choice(formats), suffix=self.chance.choice(suffixes))
        return Settings(upscale=self.chance.choice([1, 1, 2])), saving

    def restore(self):
        (settings, saving), source = self.choices(), self.chance.choice([self.photos] * 6 + self.inputs())
        if self.chance.random() < 0.15:
            settings = Settings(upscale=5, protect_mask=self.folder / "mask.png")
        before = self.finished()
        try:
            restore_folder(self.restorer, source, self.out, settings, saving)
        finally:
            for file, (content, photo) in self.finished().items():
                if file not in before or before[file][0] != content:
                    plain = source == self.photos and not Path(f"{photo}.restore.yaml").exists()
                    self.results[content] = photo, hash_of(photo), plain and not settings.protect_mask

    def finished(self):
        return {
            file: ((self.out / file).read_bytes(), Path(line["root"], line["input"]))
            for line in records(self.out)
            for file in line["files"]
            if file.startswith("final_results") and (self.out / file).exists()
        }

    def kill(self, command=None):
        """A kill leaves the folders as they are at that moment, so a copy stands for it."""
        calls, moment = itertools.count(), self.chance.randrange(6 if command else 25)

        def watched(real):
            def call(*arguments, **named):
                if next(calls) == moment:
                    shutil.copytree(self.folder, self.spare)
                    raise SystemExit
                return real(*arguments, **named)

            return call

        with pytest.MonkeyPatch.context() as patch, suppress(SystemExit):
            for name in "replace", "fsync", "unlink":
                patch.setattr(os, name, watched(getattr(os, name)))
            (command or self.restore)()
        if self.spare.exists():
            shutil.rmtree(self.folder)
            self.spare.rename(self.folder)

    def check_nothing_is_lost(self):
        everything = {path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}
        for path, content in list(self.mine.items()):
            if not (path.is_file() and path.read_bytes() == content):
                may_move = path.name == "report.html" or path.is_relative_to(self.other / "run")
                assert may_move and content in everything, path
                del self.mine[path]
        for content in self.results.keys() - everything:
            photo, sha256, plain = self.results.pop(content)
            assert plain and hash_of(photo) == sha256, photo

    def live(self, steps, length):
        usual = [self.restore, self.kill, self.add, self.edit, self.delete, self.write_input]
        for step in self.chance.choices([*usual, self.rename_input, self.write_recipe, *steps], k=length):
            step()
            self.check_nothing_is_lost()


@pytest.fixture
def world(restorer, tmp_path, seed, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    monkeypatch.setattr(job_context, "_CPU_THREADS", 1)
    return World(tmp_path, restorer, seed)


@pytest.mark.parametrize("seed", range(HISTORIES))
def test_no_history_loses_anything_or_changes_the_last_run(restorer, world, tmp_path):
    def last_run(output):
        summary = restore_folder(restorer, world.photos, output, *choices)
        lines = {(line["root"], line["input"]): line for line in read_manifest(output)}
        made = [lines[str(world.photos), one.input] for one in summary.outcomes if one.status != "failed"]
        kind = choices[1].formats[-1]
        finals = [[x for x in line["files"] if x.startswith("final") and x.endswith(kind)] for line in made]
        return [(output / file).read_bytes() for (file,) in finals]

    world.live([world.restore] * 4 + [world.kill], 20)
    choices = world.choices()
    assert last_run(world.out) == last_run(tmp_path / "clean")
    world.check_nothing_is_lost()
    assert not list(world.out.rglob("*.partial"))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(HISTORIES // 4))
def test_no_command_loses_anything(world, tiny_weights, face):
    faces, other, config = world.folder / "faces", world.other, world.folder / "stage.yaml"
    for number in range(3):
        world.write_picture(faces / f"{number}.png", face[number : number + 96, :96])
    world.write(config, TRAINING.encode())
    model = "--weights", tiny_weights, "--device", "cpu"

    def mine(name):
        world.write(other / name, world.chance.randbytes(20))
        return other / name

    def command():
        figures = world.chance.choice([other / "figures.json", world.some_output(), *world.inputs()[:1]])
        words = world.chance.choice(
            [
                lambda: ("split", "-i", world.photos, "-o", world.chance.choice([other, world.out])),
                lambda: ("audit", "--before", world.photos, "--after", world.photos, "-o", other / "audit"),
                lambda: ("prepare", "-i", faces, "-o", other / "cut", "--min-face", 10),
                lambda: (
                    "evaluate",
                    "--clean",
                    faces,
                    "--limit",
                    1,
                    "--json",
                    figures,
                    *model,
                    "--reference=none",
                ),
                lambda: ("train", config, "--data", faces, "-o", other / "run", "--device", "cpu"),
                # These take minutes when they have nothing to refuse.
                lambda: ("export", "-o", mine("a.onnx"), *model[:2]),
                lambda: ("calibrate", "--clean", faces, "-o", mine("a.safetensors"), *model),
                lambda: ("kit", "install", other / "run", "-o", mine("b.safetensors"), "--data", faces),
            ]
        )()
        assert main(list(map(str, words))) in (0, 1, 2)

    def in_the_way():
        mine(world.chance.choice(["a_00.png", "figures.json", "run/log.jsonl", "run/model.safetensors"]))

    world.live([command] * 8 + [lambda: world.kill(command), in_the_way, world.edit] * 2, 24)
