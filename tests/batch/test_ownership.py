"""Nothing that the user wrote is lost, and nothing that is lost counts as done."""

import errno
import itertools
import os
import random
import shutil
import tarfile
from contextlib import suppress
from pathlib import Path

import pytest
from PIL import Image

from codeformer_evidential import Settings
from codeformer_evidential.batch import OutputSettings, ownership, read_manifest, restore_folder
from codeformer_evidential.batch import context as job_context
from codeformer_evidential.batch.console import summary_lines
from codeformer_evidential.core.errors import OutputError
from codeformer_evidential.core.files import sha256_of

MINE = b"an evening's retouching"


@pytest.fixture
def job(restorer, photos, out):
    def job(saving=None, progress=None, output=out, **settings):
        settings = Settings(**{"upscale": 1} | settings)
        return restore_folder(restorer, photos, output, settings, saving, progress=progress)

    return job


@pytest.fixture
def one_at_a_time(monkeypatch):
    monkeypatch.setattr(job_context, "_CPU_THREADS", 1)


def said(summary, out):
    return "\n".join(summary_lines(summary, out, dry_run=False))


def grey_of(path):
    return Image.open(path).getpixel((0, 0))[0]


def test_a_file_of_the_users_keeps_its_name_until_it_goes(job, fill, contents, photos, out, tmp_path):
    fill(photos, {"1.png": 7})
    fill(out, {"final_results/1.png": MINE})
    for status in "no_faces", "skipped":
        (outcome,) = (summary := job()).outcomes
        assert (outcome.status, outcome.kept) == (status, ("final_results/1.png",))
        assert (out / "final_results/1.png").read_bytes() == MINE and grey_of(out / outcome.result) == 7
        assert "Kept 1 file" in said(summary, out) and outcome.result in (out / "report.html").read_text()
    (out / "final_results/1.png").unlink()
    job(), job(output=tmp_path / "clean")
    assert contents(out) == contents(tmp_path / "clean")


@pytest.mark.parametrize("change", [{"saving": OutputSettings(format="jpg")}, {"upscale": 2}, {}])
def test_every_retouched_file_is_kept(job, fill, face, photos, out, change):
    fill(photos, {"a.png": face})
    job()
    files = read_manifest(out)[0]["files"]
    fill(out, {file: MINE + file.encode() for file in files})
    (outcome,) = job(**change).outcomes
    assert outcome.status == "restored" and sorted(outcome.kept + outcome.staying) == sorted(files)
    assert all((out / file).read_bytes() == MINE + file.encode() for file in files)
    (line,) = read_manifest(out)
    assert {file: sha256_of(out / file) for file in line["files"]} == line["hashes"]
    assert {line["result"], *line["previews"]["faces"], *line["previews"]["photo"].values()} <= {
        *line["files"]
    }


def test_an_edit_that_keeps_size_and_time_is_kept_too(job, fill, photos, out):
    fill(photos, {"a.png": 1})
    job()
    before = (path := out / "final_results/a.png").stat()
    path.write_bytes(edited := path.read_bytes()[::-1])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    job(OutputSettings(format="tiff"))
    assert path.read_bytes() == edited


def test_a_link_or_folder_in_a_results_place_is_left_alone(job, fill, photos, out):
    fill(photos, {"a.png": 1, "b.png": 2})
    fill(out, {"final_results/a.png/mine.txt": MINE})
    (out / "final_results/b.png").symlink_to("nowhere")
    assert [grey_of(out / outcome.result) for outcome in job().outcomes] == [1, 2]
    assert (out / "final_results/a.png/mine.txt").is_file() and (out / "final_results/b.png").is_symlink()


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[: len(data) // 2], None])
def test_a_missing_or_cut_result_is_made_again_in_place(restore_album, unbroken, contents, out, damage):
    shutil.copytree(unbroken, out)
    for path in out / "final_results/d.png", out / "uncertainty/a_00.npz":
        path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    assert [one.input for one in restore_album(out).outcomes if one.status != "skipped"] == ["a.jpg", "d.bmp"]
    assert contents(out) == contents(unbroken)


def test_one_changed_byte_is_noticed(job, fill, photos, out):
    fill(photos, {"a.png": 1})
    job()
    whole = (path := out / "final_results/a.png").read_bytes()
    path.write_bytes(whole[:50] + b"?" + whole[51:])
    assert (out / job().outcomes[0].result).read_bytes() == whole


def test_a_repeated_run_reads_no_result_and_a_copy_only_once(restore_album, unbroken, out, monkeypatch):
    read = []
    monkeypatch.setattr(ownership, "hash_of", lambda path: read.append(path) or sha256_of(path))
    shutil.copytree(unbroken, out, copy_function=shutil.copyfile)
    for expected in sum(len(line["files"]) for line in read_manifest(out)), 0:
        read.clear()
        assert len(restore_album(out).having("skipped")) == 6 and len(read) == expected


def test_a_changed_report_is_set_aside(job, fill, photos, out):
    fill(photos, {"a.png": 1})
    assert job().notes == job().notes == ()
    (out / "report.html").write_bytes(annotated := MINE + (out / "report.html").read_bytes())
    assert "earlier_results/report.html" in said(job(), out)
    assert (out / "earlier_results/report.html").read_bytes() == annotated


def test_a_changed_sidecar_redoes_its_photo(run, fill, photos):
    fill(photos, {"a.png": 1, "b.png": 2})
    run()
    for content in b"one", b"two":
        fill(photos, {"a.png.xmp": content})
        assert run() == {"a.png": "no_faces", "b.png": "skipped"}


def test_inputs_that_are_away_for_a_while_stay_done(job, fill, contents, photos, out, one_at_a_time):
    fill(photos, {f"{number}.png": number for number in range(6)})
    job()
    before = contents(out)
    summary = job(progress=lambda _, done, total: done == 2 and photos.rename(photos.with_name("away")))
    assert len(summary.having("failed")) == 4
    photos.with_name("away").rename(photos)
    assert len(job().having("skipped")) == 6 and contents(out) == before


def test_a_failure_keeps_the_record_of_the_good_result(job, fill, face, contents, photos, out):
    whole = fill(photos, {"a.png": face}).joinpath("a.png").read_bytes()
    job()
    before, (good,) = contents(out), read_manifest(out)
    fill(photos, {"a.png": whole[:999]})
    for settings in {}, {"upscale": 2}:
        assert job(**settings).having("failed")
        (line,) = read_manifest(out)
        assert line["status"] == "failed" and "truncated" in line["error"]
        assert all(line[name] == good[name] for name in ("result", "faces", "previews", "settings", "hashes"))
        assert "final_results/a.png" in (out / "report.html").read_text()
    fill(photos, {"a.png": whole})
    assert job().having("skipped") and contents(out) == before


@pytest.mark.parametrize("moment", [2, 4])
@pytest.mark.parametrize("earlier_runs", [0, 1])
def test_an_output_folder_deleted_during_the_run_stops_it(
    job, fill, photos, out, one_at_a_time, moment, earlier_runs
):
    fill(photos, {f"{number}.png": number for number in range(4)})
    for _ in range(earlier_runs):
        job()
    with pytest.raises(OutputError, match="deleted during the run"):
        job(progress=lambda _, done, total: done == moment and shutil.rmtree(out))
    assert len(job().having("no_faces")) == 4


def test_results_deleted_during_the_run_are_reported(job, fill, photos, out, one_at_a_time):
    fill(photos, {f"{number}.png": number for number in range(4)})
    summary = job(progress=lambda _, done, total: done == 2 and shutil.rmtree(out / "final_results"))
    expected = ["failed", "failed", "no_faces", "no_faces"]
    assert (
        [one.status for one in summary.outcomes]
        == [line["status"] for line in read_manifest(out)]
        == expected
    )
    assert [one.status for one in job().outcomes] == ["no_faces", "no_faces", "skipped", "skipped"]


def test_a_subfolder_may_lie_on_another_disk(job, fill, photos, out, monkeypatch):
    def replace(source, target, real=os.replace):
        if "final_results" in str(target) and "final_results" not in str(source):
            raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
        real(source, target)

    fill(photos, {"a.png": 5})
    monkeypatch.setattr(os, "replace", replace)
    assert job().having("no_faces") and job().having("skipped") and grey_of(out / "final_results/a.png") == 5


@pytest.fixture
def released(tmp_path, restorer, out, monkeypatch):
    """`photos` and `out` as 2aa9e01 left them, after a run with the suffix v0 and one with none."""
    with tarfile.open(Path(__file__).with_name("version-1") / "folders.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.setattr(restorer, "weights_sha256", read_manifest(out)[0]["weights_sha256"])


def test_a_folder_without_hashes_resumes(released, job, contents, out):
    os.truncate(out / "final_results/c.png", 40)
    before = contents(out)
    outcomes = job().outcomes
    assert [one.status for one in outcomes] == ["skipped", "skipped", "no_faces", "skipped"]
    assert grey_of(out / outcomes[2].result) == 30
    assert {*before.values()} - {before["manifest.jsonl"]} <= {*contents(out).values()}


@pytest.mark.parametrize("times_kept", [True, False])
def test_a_folder_without_hashes_is_redone_with_nothing_lost(released, job, fill, contents, out, times_kept):
    fill(out, {"final_results/a.png": MINE, "final_results/b_v0.png": MINE + b"!"})
    for path in [] if times_kept else out.rglob("*"):
        os.utime(path, (0, 0))
    before = contents(out)
    summary = job(upscale=2)
    assert all(Image.open(out / one.result).size == (16, 12) for one in summary.outcomes[:3])
    assert [one.result for one in summary.outcomes[1:]] == [
        "final_results/b.png",
        "final_results/c.png",
        "film.mp4",
    ]
    assert (out / ("" if times_kept else "earlier_results") / "final_results/a.png").read_bytes() == MINE
    assert "an earlier release made it" in said(summary, out)
    job(OutputSettings(suffix="v0", format="jpg"))
    assert {*before.values()} - {before["manifest.jsonl"]} <= {*contents(out).values()}


class World:
    """Two folders, the program, and a user who does as they please with both."""

    def __init__(self, folder, restorer, seed):
        self.photos, self.out, self.spare = (folder / name for name in ("photos", "out", "spare"))
        self.restorer, self.chance, self.mine = restorer, random.Random(seed), dict[Path, bytes]()
        self.photos.mkdir()
        for _ in range(3):
            self.write_input()

    def recipe(self):
        saving = OutputSettings(
            format=self.chance.choice(["png", "png", "jpg"]), suffix=self.chance.choice(["", "", "x"])
        )
        return Settings(upscale=self.chance.choice([1, 1, 2])), saving

    def write(self, path, content):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        self.mine[path] = content

    def write_input(self):
        path = self.photos / self.chance.choice(["a.png", "a.bmp", "a_x.png", "b.png", "old/a.png"])
        path.parent.mkdir(exist_ok=True)
        Image.new("RGB", (8, 6), self.chance.randrange(2**24)).save(path)
        self.write(path, path.read_bytes() if self.chance.random() < 0.85 else b"rotten")

    def some_output(self):
        files = [path for path in sorted(self.out.rglob("[!.]*.*")) if ".partial" not in str(path)]
        return self.chance.choice(
            [path for path in files if path.name != "manifest.jsonl"] or [self.out / "notes.txt"]
        )

    def add(self):
        name = self.chance.choice(["a.png", "a.jpg", "a_x.png", "b.png", "old/a.png"])
        self.write(self.out / "final_results" / name, self.chance.randbytes(20))

    def edit(self):
        old = path.read_bytes() if (path := self.some_output()).exists() else b""
        mark = self.chance.randbytes(8)
        self.write(path, self.chance.choice([old + mark, old[:-8] + mark, mark]))

    def remove(self):
        inputs = sorted(self.photos.rglob("*.*"))[1:]
        path = self.chance.choice(
            [self.some_output(), self.some_output(), self.out / "manifest.jsonl", *inputs[:1]]
        )
        path.unlink(missing_ok=True)
        self.mine.pop(path, None)

    def run(self):
        restore_folder(self.restorer, self.photos, self.out, *self.recipe())

    def kill(self):
        """A kill leaves the folder as it is at that moment, so a copy stands for it."""
        calls, moment = itertools.count(), self.chance.randrange(25)

        def watched(real):
            def call(*arguments, **named):
                if next(calls) == moment:
                    shutil.copytree(self.out, self.spare)
                    raise SystemExit
                return real(*arguments, **named)

            return call

        with pytest.MonkeyPatch.context() as patch, suppress(SystemExit):
            for name in "replace", "fsync", "unlink":
                patch.setattr(os, name, watched(getattr(os, name)))
            self.run()
        if self.spare.exists():
            shutil.rmtree(self.out)
            self.spare.rename(self.out)

    def check_nothing_is_lost(self):
        aside = {path.read_bytes() for path in self.out.glob("earlier_results/*")}
        for path, content in self.mine.items():
            assert path.read_bytes() == content or (path.name == "report.html" and content in aside), path


@pytest.mark.parametrize("seed", range(int(os.environ.get("HISTORIES", 12))))
def test_no_history_loses_a_byte_of_the_users_or_changes_the_last_run(
    restorer, tmp_path, seed, one_at_a_time, monkeypatch
):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    world = World(tmp_path, restorer, seed)
    steps = [world.run, world.run, world.kill, world.kill, world.add, world.edit, world.edit, world.remove]
    for step in world.chance.choices([*steps, world.write_input], k=16):
        step()
        world.check_nothing_is_lost()
        world.mine = {path: content for path, content in world.mine.items() if path.read_bytes() == content}

    def last_run(output):
        summary = restore_folder(restorer, world.photos, output, *recipe)
        made = {one.input for one in summary.outcomes if one.status != "failed"}
        lines = [line for line in read_manifest(output) if line["input"] in made]
        return {line["input"]: [(output / file).read_bytes() for file in line["files"]] for line in lines}

    recipe = world.recipe()
    assert last_run(world.out) == last_run(tmp_path / "clean")
    world.check_nothing_is_lost()
    assert not list(world.out.rglob("*.partial"))
