"""Videos in folder jobs and on the command line."""

import json
import os
import sys

import numpy as np
import pytest

from codeformer_evidential import Settings
from codeformer_evidential.batch import OutputSettings, VideoSettings, read_manifest, restore_folder
from codeformer_evidential.cli import main
from codeformer_evidential.core.errors import InputError
from codeformer_evidential.media import Picture, write_picture


@pytest.fixture
def album(tmp_path):
    return tmp_path / "album"


@pytest.fixture
def faceless(clips):
    return lambda path, **how: clips.write(path, [clips.numbered(n) for n in range(3)], **how)


@pytest.fixture
def run(restorer, album, tmp_path):
    def run(output=tmp_path / "out", saving=None, **video):
        summary = restore_folder(
            restorer, album, output, Settings(upscale=1), saving, video=VideoSettings(**video)
        )
        return {outcome.input: outcome.error or outcome.status for outcome in summary.outcomes}

    return run


def test_codeformer_s_video_call_gives_a_film_a_heatmap_and_tracks(
    clips, face, tiny_weights, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    shots = [face] * 2 + [face // 3] * 3
    clips.write(tmp_path / "home.MOV", [np.ascontiguousarray(np.rot90(f)) for f in shots], display=(-90,))
    words = "-i home.MOV -w 1.0 --bg_upsampler None --suffix x --heatmap_video"
    assert main(["restore", *words.split(), "--weights", str(tiny_weights)]) == 0
    out = tmp_path / "results" / "home_1.0"
    film, heat = clips.play(out / "home_x.mp4"), clips.play(out / "uncertainty" / "home_x.mp4")
    assert [frame.shape for frame in film.pixels] == [(320, 256, 3)] * 5
    assert len(heat.frames) == 5 and film.end and film.tags["title"] == "Wedding"
    (line,) = read_manifest(out)
    assert (line["status"], line["result"], line["frames"]) == ("restored", "home_x.mp4", 5)
    spans = [(one["number"], one["track"]["start"], one["track"]["end"]) for one in line["faces"]]
    assert spans == [(0, 0, 0.08), (1, 0.08, 0.2)]
    assert all(0 < one["risk"] <= one["track"]["peak_risk"] for one in line["faces"])
    assert all((out / file).is_file() for file in line["files"])
    assert "an estimate with no guarantee" in (out / "report.html").read_text()


def test_aligned_video_works(clips, restorer, face, tmp_path):
    source = clips.write(tmp_path / "a.mkv", [face[:128]] * 2)
    restore_folder(restorer, source, tmp_path / "out", Settings(has_aligned=True))
    assert [frame.shape for frame in clips.play(tmp_path / "out" / "a.mp4").pixels] == [(512, 512, 3)] * 2


def test_a_truncated_video_fails_alone_and_leaves_nothing(run, faceless, album, tmp_path):
    faceless(album / "1990" / "whole.avi", codec="mpeg4", sound=None)
    cut = faceless(album / "cut.mp4")
    cut.write_bytes(cut.read_bytes()[:-400])
    statuses = run()
    assert statuses["1990/whole.avi"] == "no_faces" and "truncated" in statuses["cut.mp4"]
    assert [path.relative_to(tmp_path).as_posix() for path in (tmp_path / "out").rglob("*.mp4")] == [
        "out/1990/whole.mp4"
    ]


def test_results_beside_their_inputs_neither_replace_them_nor_become_inputs(run, faceless, album):
    original = faceless(album / "a.mp4").read_bytes()
    faceless(album / "trip" / "b.mov")
    first, second = run(album), run(album)
    assert "would be overwritten" in first["a.mp4"] and first["trip/b.mov"] == "no_faces"
    assert second == first | {"trip/b.mov": "skipped"}
    assert (album / "a.mp4").read_bytes() == original
    assert run(album, OutputSettings(suffix="new")) == {"a.mp4": "no_faces", "trip/b.mov": "no_faces"}


def test_a_video_setting_redoes_the_videos_alone_and_tidies_up(run, clips, faceless, album, tmp_path):
    faceless(album / "a.mp4")
    write_picture(Picture(clips.numbered(0)), album / "b.png")
    run(heatmap_video=True)
    assert (tmp_path / "out" / "uncertainty" / "a.mp4").exists()
    assert run() == {"a.mp4": "no_faces", "b.png": "skipped"}
    assert not (tmp_path / "out" / "uncertainty").exists()


def test_tags_can_be_stripped(run, clips, faceless, album, tmp_path):
    faceless(album / "a.mp4")
    run(saving=OutputSettings(strip_metadata=True))
    assert "title" not in clips.play(tmp_path / "out" / "a.mp4").tags


@pytest.mark.parametrize("name", ["../a.mp4", "{album}/a.mp4"])
def test_a_manifest_cannot_claim_a_video_elsewhere(run, faceless, album, tmp_path, name):
    faceless(album / "a.mp4")
    run()
    (line,) = read_manifest(tmp_path / "out")
    (tmp_path / "out" / "manifest.jsonl").write_text(json.dumps(line | {"files": [name.format(album=album)]}))
    with pytest.raises(InputError, match="outside the results"):
        run()


def test_colorize_refuses_a_video(faceless, album, tiny_weights, capsys):
    source = faceless(album / "a.mp4")
    assert (
        main(["colorize", "-i", str(source), "-o", str(album / "out"), "--weights", str(tiny_weights)]) == 2
    )
    assert "only `restore` takes those" in capsys.readouterr().out


def test_without_the_extra_a_video_names_it(run, faceless, album, monkeypatch):
    faceless(album / "a.mp4")
    monkeypatch.setitem(sys.modules, "av", None)
    assert "the 'video' extra" in run()["a.mp4"]


def test_the_users_own_film_in_a_results_place_is_kept_and_is_an_input(run, clips, faceless, album):
    faceless(album / "x.mov")
    run(album)
    mine = clips.write(album / "x.mp4", [clips.numbered(9)] * 2).read_bytes()
    assert run(album, video_crf=20) == {"x.mov": "no_faces", "x.mp4": "no_faces"}
    assert (album / "x.mp4").read_bytes() == mine
    assert [len(clips.play(album / line["result"]).frames) for line in read_manifest(album)] == [3, 2]
    assert set(run(album, video_crf=20).items()) == {("x.mov", "skipped"), ("x.mp4", "skipped")}


@pytest.mark.parametrize("folder", ["uncertainty", "Uncertainty", "report.html"])
def test_a_video_never_lands_among_the_other_results(run, faceless, album, tmp_path, folder):
    faceless(album / "x.mp4"), faceless(album / folder / "x.mp4")
    assert set(run(heatmap_video=True).values()) == {"no_faces"}
    films = {path.relative_to(tmp_path / "out").as_posix() for path in (tmp_path / "out").rglob("*.mp4")}
    assert films == {"x.mp4", "uncertainty/x.mp4", f"{folder}_/x.mp4", f"uncertainty/{folder}_/x.mp4"}


def test_a_dry_run_refuses_a_cut_film_and_one_too_wide(clips, restorer, faceless, album, tmp_path):
    os.truncate(cut := faceless(album / "cut.mkv"), cut.stat().st_size * 96 // 100)
    clips.write(album / "wide.mp4", [clips.numbered(0, (1100, 16))])
    summary = restore_folder(restorer, album, tmp_path / "out", Settings(upscale=16), dry_run=True)
    assert "truncated" in summary.outcomes[0].error and "H.264 holds at most" in summary.outcomes[1].error


def test_a_dvd_is_read(run, faceless, album):
    faceless(album / "VIDEO_TS" / "VTS_01_1.VOB", codec="mpeg2video", sound="ac3")
    assert run() == {"VIDEO_TS/VTS_01_1.VOB": "no_faces"}
