"""Reading and writing alone: every frame goes straight through."""

import io
import json
import os
import shutil
import subprocess
from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np
import pytest

from codeformer_evidential.batch.settings import VideoSettings
from codeformer_evidential.core.errors import InputError
from codeformer_evidential.media import xmp
from codeformer_evidential.media.video.reading import frame_size, read_clip
from codeformer_evidential.media.video.writing import check_fits, writing_video

UNEVEN = [0, 40, 80, 200, 210, 250, 400, 440, 450, 600, 640, 680]


def copied(source, **settings):
    video, result = VideoSettings(**settings), source.with_name("result.mp4")
    clip = read_clip(source, None, video.deinterlace)
    with writing_video(result, clip, crf=video.video_crf, fps=video.save_video_fps) as writer:
        for picture in clip.pictures():
            writer.add(picture.pixels)
        writer.xmp = clip.metadata.xmp
    return result


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("film.mp4", {"rate": Fraction(24000, 1001)}),
        ("uneven.mp4", {"times": UNEVEN}),
        ("uneven.mkv", {"times": UNEVEN, "sound": "flac"}),
        ("a.mkv", {}),
        ("silent.mov", {"sound": None}),
        ("pcm.mov", {"sound": "pcm_s16le"}),
        ("a.webm", {"codec": "libvpx", "sound": "libopus"}),
        ("pcm.avi", {"codec": "mjpeg", "pix_fmt": "yuvj420p", "sound": "pcm_s16le"}),
        ("reordered.avi", {"sound": "libmp3lame"}),
        ("late.mts", {"start": 600, "sound": "ac3"}),
        ("late-aac.mts", {"start": 600}),
        ("a.mpg", {"codec": "mpeg2video", "sound": "mp2"}),
        ("a.vob", {"codec": "mpeg2video", "sound": "ac3"}),
        ("a.wmv", {"codec": "wmv2", "sound": None}),
        ("rtp:свадьба [1].flv", {}),
    ],
)
def test_every_frame_keeps_its_time_and_the_sound_its_place(clips, tmp_path, name, how):
    source = clips.write(tmp_path / name, [clips.numbered(n) for n in range(12)], **how)
    before, after = clips.play(source), clips.play(copied(source))
    np.testing.assert_allclose(after.times, before.times, atol=0.001)
    assert [round((frame[32, 40, 1] - 30) / 8) for frame in after.pixels] == list(range(12))
    np.testing.assert_allclose(after.pixels[5][6, 6], (200, 40, 40), atol=6)
    if before.beep is None:
        assert after.beep is None
    else:
        assert after.beep == pytest.approx(before.beep, abs=0.005)
        assert after.end == pytest.approx(before.end, abs=0.04)


def test_the_talking_head_keeps_its_frames_sound_and_levels(clips, data, tmp_path):
    (source := tmp_path / "a.mpg").write_bytes((data / "video" / "grid-bbaf2n.mpg").read_bytes())
    before, after = clips.play(source), clips.play(copied(source))
    np.testing.assert_allclose(after.times, np.arange(75) / 25, atol=0.001)
    assert (after.beep, after.end) == pytest.approx((before.beep, before.end), abs=0.04)
    levels = [seen.frames[30].to_ndarray()[120:230, 120:200].mean() for seen in (before, after)]
    assert levels[1] == pytest.approx(levels[0], abs=0.3)


def test_aac_is_copied_bit_for_bit(clips, tmp_path):
    def sound(path):
        with av.open(str(path)) as file:
            return [bytes(packet) for packet in file.demux(audio=0)]

    source = clips.write(tmp_path / "a.mp4", [clips.numbered(0)] * 12)
    assert sound(copied(source)) == sound(source)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_a_turned_clip_comes_out_upright(clips, tmp_path, turns, mirrored):
    frame = clips.numbered(0)
    source = clips.write(tmp_path / "a.mov", [frame] * 2, sound=None, display=(90 * turns, mirrored))
    after = clips.play(copied(source))
    shown = np.rot90(frame, turns)[:, :: -1 if mirrored else 1]
    assert after.frames[0].rotation == 0
    assert np.abs(after.pixels[0] - shown.astype(float)).mean() < 3


def test_odd_sides_grow_by_one_and_wide_pixels_stay_wide(clips, tmp_path):
    frames = [clips.numbered(0, (65, 47))] * 2
    source = clips.write(tmp_path / "a.mp4", frames, pix_fmt="yuv444p", sample_aspect_ratio=Fraction(4, 3))
    after = clips.play(copied(source))
    assert (after.pixels[0].shape, after.shape) == ((48, 66, 3), Fraction(4, 3))


def test_hdr_keeps_its_depth_and_tags(clips, tmp_path):
    ramp = np.broadcast_to(np.linspace(20000, 24000, 64).astype(np.uint16)[:, None], (48, 64, 3)).copy()
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": 18}
    frame = clips.play(copied(clips.write(tmp_path / "a.mov", [ramp], pix_fmt="yuv420p10le", **tags))).frames[
        0
    ]
    assert frame.format.name == "yuv420p10le"
    assert {name: getattr(frame, name) for name in tags} == tags
    assert np.abs(frame.to_ndarray(format="rgb48le") - ramp.astype(float)).mean() < 256


@pytest.mark.parametrize(("fps", "shown"), [(50, [0, 0, 1, 1, 2, 2, 3, 3]), (12.5, [0, 2]), (1, [0])])
def test_another_rate_repeats_or_drops_frames(clips, tmp_path, fps, shown):
    source = clips.write(tmp_path / "a.mp4", [clips.numbered(n) for n in range(4)])
    after = clips.play(copied(source, save_video_fps=fps))
    assert [round((frame[32, 40, 1] - 30) / 8) for frame in after.pixels] == shown
    np.testing.assert_allclose(after.times, np.arange(len(shown)) / fps, atol=0.001)


def noise(count):
    return list(np.random.default_rng(0).integers(0, 255, (count, 32, 32, 3), np.uint8))


def cuts(source, before):
    """Evenly spread, and exactly between two packets, up to the frame that is shown at `before` seconds."""
    with av.open(str(source)) as file:
        packets = [packet for packet in file.demux(video=0) if packet.pos and packet.pts is not None]
        starts = [one.pos for one in packets if (one.pts - packets[0].pts) * one.time_base < before]
    return sorted({*range(1, max(starts), max(starts) // 25), *starts[::8], *starts[-3:]}, reverse=True)


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("a.mp4", {}),
        ("streamable.mp4", {"container": {"movflags": "faststart"}}),
        ("streamable.mov", {"container": {"movflags": "faststart"}, "sound": "pcm_s16le"}),
        ("indexed.mp4", {"container": {"movflags": "dash+global_sidx", "frag_duration": "400000"}}),
        ("streamable.3gp", {"container": {"movflags": "faststart"}, "sound": None}),
        ("a.mkv", {}),
        ("late.mkv", {"start": 600}),
        ("slow.mkv", {"rate": 1, "sound": None}),
        ("a.webm", {"codec": "libvpx", "sound": "libopus"}),
        ("a.avi", {"codec": "mpeg4", "sound": "pcm_s16le"}),
        ("a.wmv", {"codec": "wmv2", "sound": None}),
        ("a.flv", {}),
        ("late.flv", {"start": 600}),
    ],
)
def test_a_film_that_states_its_length_is_refused_wherever_it_is_cut(clips, tmp_path, name, how):
    source = clips.write(tmp_path / name, noise(count := 100), **how)
    assert len(read_clip(source).timing) == count
    for end in cuts(source, before=count / how.get("rate", 25) - 0.2):
        os.truncate(source, end)
        with pytest.raises(InputError, match=rf"Cannot read {name}: it (is truncated|has no)"):
            read_clip(source)


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "libx264"), ("a.wmv", "wmv2"), ("a.avi", "mpeg4")])
def test_a_download_whose_end_is_still_blank_is_refused(clips, tmp_path, name, codec):
    source = clips.write(tmp_path / name, noise(100), codec=codec, sound=None)
    size = source.stat().st_size
    source.write_bytes(source.read_bytes()[: size // 2].ljust(size, b"\0"))
    with pytest.raises(InputError, match="truncated"):
        read_clip(source)


@pytest.mark.parametrize("share", [0.01, 0.35, 0.6, 0.8])
@pytest.mark.parametrize(("name", "codec"), [("a.mpg", "mpeg1video"), ("a.mts", "libx264")])
def test_a_stream_that_states_no_length_is_refused_if_it_ends_within_a_frame(
    clips, tmp_path, name, codec, share
):
    frames = list(np.random.default_rng(0).integers(0, 255, (50, 48, 64, 3), np.uint8))
    source = clips.write(tmp_path / name, frames, codec=codec, sound=None)
    os.truncate(source, round(share * source.stat().st_size))
    with pytest.raises(InputError, match=rf"Cannot read {name}: it (is truncated|has no)"):
        read_clip(source)


def test_files_joined_end_to_end_are_refused(clips, tmp_path):
    source = clips.write(tmp_path / "a.mpg", [clips.numbered(0)] * 40, codec="mpeg2video", sound=None)
    source.write_bytes(source.read_bytes() * 2)
    with pytest.raises(InputError, match="clock jumps back"):
        read_clip(source)


def test_a_glitch_in_the_sound_becomes_silence(clips, tmp_path):
    source = clips.write(tmp_path / "a.mkv", [clips.numbered(0)] * 12, sound="mp2")
    whole = clips.play(source)
    with av.open(str(source)) as file:
        at = [packet.pos for packet in file.demux(audio=0)][5]
    content = source.read_bytes()
    source.write_bytes(content[: at + 4] + b"\x55" * 16 + content[at + 20 :])
    with pytest.raises(av.InvalidDataError):
        clips.play(source)
    assert clips.play(copied(source)).beep == pytest.approx(whole.beep, abs=0.005)


def test_a_playlist_is_not_followed(clips, tmp_path):
    clips.write(tmp_path / "other.mp4", [clips.numbered(0)])
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(InputError, match="not a video"):
        read_clip(tmp_path / "a.mp4")


def test_large_frames_are_refused_by_the_header(clips, tmp_path):
    source = clips.write(tmp_path / "a.mp4", [clips.numbered(0)])
    assert frame_size(source, 1) == (64, 48)
    with pytest.raises(InputError, match="--max-megapixels"):
        frame_size(source, 0.001)


def test_a_failure_midway_leaves_no_file(clips, tmp_path):
    clip = read_clip(clips.write(tmp_path / "a.mp4", [clips.numbered(0)] * 30))
    writing = writing_video(tmp_path / "b.mp4", clip, crf=17)
    with pytest.raises(KeyboardInterrupt), writing as writer:
        for _ in range(20):
            writer.add(clips.numbered(0))
        raise KeyboardInterrupt
    assert [path.name for path in tmp_path.iterdir()] == ["a.mp4"]


def test_a_dvds_files_may_start_and_end_within_a_frame(clips, tmp_path):
    frames = list(np.random.default_rng(0).integers(0, 255, (60, 96, 128, 3), np.uint8))
    title = clips.write(tmp_path / "a.vob", frames, codec="mpeg2video", sound=None).read_bytes()
    half, parts = len(title) // 4096 * 2048, []
    for number, content in enumerate([title[:half], title[half:]], 1):
        (path := tmp_path / f"VTS_01_{number}.VOB").write_bytes(content)
        parts.append(read_clip(path))
        assert len(clips.play(copied(path)).frames) == len(parts[-1].timing)
    assert sum(len(part.timing) for part in parts) >= 60 - 12
    assert "the DVD's next file" in parts[0].metadata.notes[0] and not parts[1].metadata.notes


def remuxed(source, path, streams=lambda file: file.streams, tags=(), **options):
    with av.open(str(source)) as old, av.open(str(path), "w", container_options=options) as new:
        new.metadata.update(tags)
        copies = [(stream, new.add_stream_from_template(stream)) for stream in streams(old)]
        packets = [(packet.stream, packet) for packet in old.demux() if packet.size]
        for stream, copy in copies:
            for packet in (packet for owner, packet in packets if owner is stream):
                (twin := av.Packet(bytes(packet))).stream = copy
                for name in "time_base", "pts", "dts", "duration", "is_keyframe":
                    setattr(twin, name, getattr(packet, name))
                new.mux(twin)
    return path


def test_a_sound_track_with_no_decoder_is_left_out_with_a_note(clips, tmp_path):
    plain = clips.write(tmp_path / "a.mp4", [clips.numbered(0)] * 12)
    source = remuxed(plain, tmp_path / "a.mov", lambda file: [*file.streams, file.streams.audio[0]])
    before, second, after = source.read_bytes().rpartition(b"SoundHandler")
    source.write_bytes(before + second + after.replace(b"mp4a", b"apac").replace(b"esds", b"dapa"))
    (note,) = read_clip(source).metadata.notes
    assert note.startswith("Sound track 2 ")
    with av.open(str(result := copied(source))) as file:
        assert len(file.streams.audio) == 1
    assert clips.play(result).beep == pytest.approx(clips.play(plain).beep, abs=0.005)


@pytest.mark.parametrize("codec", ["mp2", "ac3", "aac"])
@pytest.mark.parametrize("second", [("mono", 48000), ("stereo", 44100)])
def test_sound_that_changes_its_form_stays_in_step(clips, tmp_path, codec, second):
    """A second of silence in stereo, and then another form with a beep from 1.5 seconds on."""
    with av.open(str(source := tmp_path / "a.ts"), "w") as file:
        film, track = file.add_stream("mpeg2video", 25, width=64, height=48), file.add_stream(codec, 48000)
        for _ in range(50):
            file.mux(film.encode(av.VideoFrame.from_ndarray(clips.numbered(0), "rgb24")))
        file.mux(film.encode())
        for start, (layout, rate) in enumerate([("stereo", 48000), second]):
            with av.open(part := io.BytesIO(), "w", "mpegts") as other:
                coder, at = (
                    other.add_stream(codec, rate, layout=layout),
                    start + np.arange(rate * 19 // 20) / rate,
                )
                samples = av.AudioFrame.from_ndarray(
                    np.float32([np.sin(5000 * at) * (at >= 1.5) / 2]), "flt", "mono"
                )
                samples.sample_rate, samples.pts, samples.time_base = (
                    rate,
                    rate * start + rate // 25,
                    Fraction(1, rate),
                )
                other.mux(coder.encode(samples) + coder.encode())
            with av.open(io.BytesIO(part.getvalue())) as other:
                for packet in filter(lambda packet: packet.size, other.demux()):
                    packet.stream = track
                    file.mux(packet)
    after = clips.play(copied(source))
    assert len(after.frames) == 50 and (after.beep, after.end) == pytest.approx((1.54, 2), abs=0.04)


def test_a_phones_place_and_date_are_kept_but_not_its_link_to_a_still(clips, tmp_path):
    keys = {"location.ISO6709": "+50.9375+006.9603+050.000/", "creationdate": "2024-06-14T10:30:00+0200"}
    tags = {f"com.apple.quicktime.{key}": value for key, value in keys.items()} | {"title": "Köln"}
    plain = clips.write(tmp_path / "a.mp4", [clips.numbered(0)] * 2)
    live = {"com.apple.quicktime.content.identifier": "1"}
    result = copied(remuxed(plain, tmp_path / "a.mov", tags=tags | live, movflags="use_metadata_tags"))
    kept = clips.play(result).tags
    assert tags.items() <= kept.items() and not live.keys() & kept.keys()
    if shutil.which("exiftool"):
        (found,) = json.loads(subprocess.check_output(["exiftool", "-json", "-n", result]))
        assert (found["GPSLatitude"], found["CreationDate"]) == (50.9375, "2024:06:14 10:30:00+02:00")


def test_a_title_in_latin_1_and_xmp_are_kept(clips, tmp_path):
    source = clips.write(tmp_path / "a.avi", [clips.numbered(0)] * 2, codec="mpeg4", sound=None)
    source.write_bytes(source.read_bytes().replace(b"Wedding", b"K\xf6ln 31"))
    (tmp_path / "a.avi.xmp").write_bytes(xmp.packet(xmp_Label="Red"))
    (result := tmp_path / "b.mp4").write_bytes(copied(source).read_bytes())
    assert clips.play(result).tags["title"] == "Köln 31"
    assert b"<xmp:Label>Red<" in read_clip(result).metadata.xmp


def test_hdr10_keeps_its_mastering_data(clips, tmp_path):
    display = "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"
    options = {"x265-params": f"master-display={display}:max-cll=1000,400:log-level=none:pools=none"}
    how = {"codec": "libx265", "options": options, "pix_fmt": "yuv420p10le", "color_trc": 16}
    source = clips.write(tmp_path / "a.mkv", [clips.numbered(0)] * 2, sound=None, **how)
    before, after = (clips.play(path).frames[0].side_data for path in (source, copied(source)))
    for kind in "MASTERING_DISPLAY_METADATA", "CONTENT_LIGHT_LEVEL":
        assert bytes(after[kind]) == bytes(before[kind])


@pytest.mark.parametrize("first", ["tff", "bff"])
@pytest.mark.parametrize(("name", "codec"), [("a.mpg", "mpeg2video"), ("a.mts", "libx264")])
def test_interlaced_video_shows_its_first_field_with_no_comb(clips, tmp_path, name, codec, first):
    def bar(field):
        return np.tile(np.uint8(60 + 120 * (np.abs(np.arange(96) - 16 - 4 * field) < 8))[:, None], (64, 1, 3))

    graph = av.filter.Graph()
    source = graph.add_buffer(width=96, height=64, format="yuv444p", time_base=Fraction(1, 25))
    graph.link_nodes(source, graph.add("setfield", first), graph.add("buffersink")).configure()
    with av.open(str(tmp_path / name), "w") as file:
        film = file.add_stream(codec, 25, {"flags": "+ildct+ilme", "qmax": "2"}, width=96, height=64)
        for number in range(8):
            woven = bar(2 * number)
            woven[first == "tff" :: 2] = bar(2 * number + 1)[::2]
            frame = av.VideoFrame.from_ndarray(woven, "rgb24").reformat(format="yuv444p")
            frame.pts, frame.time_base = number, Fraction(1, 25)
            graph.push(frame)
            file.mux(film.encode(graph.pull()))
        file.mux(film.encode())
    assert read_clip(tmp_path / name).metadata.notes == ("It is interlaced, and was deinterlaced.",)
    after = clips.play(copied(tmp_path / name))
    np.testing.assert_allclose(after.times, np.arange(8) / 25, atol=0.001)
    # Woven, the two fields would differ from the first by 5 levels on average.
    errors = [np.abs(seen - bar(2 * n).astype(float)).mean() for n, seen in enumerate(after.pixels)]
    assert max(errors) < 2.5


def test_dv_that_ends_within_a_frame_is_refused(clips, tmp_path):
    source = clips.write(tmp_path / "a.dv", [clips.numbered(0, (720, 576))] * 3, codec="dvvideo", sound=None)
    assert len(read_clip(source).timing) == 3
    os.truncate(source, 200_000)
    with pytest.raises(InputError, match="truncated"):
        read_clip(source)


def coding(path):
    with av.open(str(path)) as file:
        coded = file.streams.video[0].codec_context
        return coded.codec_tag, coded.profile, coded.pix_fmt


@pytest.mark.parametrize(
    ("size", "how", "expected"),
    [
        ((64, 48), {"pix_fmt": "yuv420p10le"}, ("avc1", "High", "yuv420p")),
        ((64, 48), {"pix_fmt": "yuv420p10le", "color_trc": 18}, ("hvc1", "Main 10", "yuv420p10le")),
        ((4096, 16), {}, ("avc1", "High", "yuv420p")),
        ((4112, 16), {}, ("hvc1", "Main", "yuv420p")),
        ((1024, 512), {"rate": 480}, ("avc1", "High", "yuv420p")),
        ((1024, 512), {"rate": 500}, ("hvc1", "Main", "yuv420p")),
    ],
)
def test_h264_stays_within_8_bits_and_level_5_1(clips, tmp_path, size, how, expected):
    result = copied(
        clips.write(tmp_path / "a.mp4", [clips.numbered(n, size) for n in range(3)], sound=None, **how)
    )
    assert coding(result) == expected
    assert [round((frame[8, 40, 1] - 30.0) / 8) for frame in clips.play(result).pixels] == [0, 1, 2]
    if expected[0] == "avc1":
        assert result.read_bytes().partition(b"avcC")[2][3] <= 51


def test_hevc_keeps_uneven_times_and_the_sound(clips, tmp_path):
    frames = [clips.numbered(n) for n in range(12)]
    source = clips.write(tmp_path / "a.mp4", frames, times=UNEVEN, pix_fmt="yuv420p10le", color_trc=16)
    before, after = clips.play(source), clips.play(copied(source))
    np.testing.assert_allclose([*after.times, after.beep], [*before.times, before.beep], atol=0.002)


def test_no_film_is_larger_than_any_player_takes():
    check_fits((7680, 4320))
    with pytest.raises(InputError, match="at most 35 megapixels"):
        check_fits((11520, 6480))


@pytest.mark.parametrize("name", ["a.dv", "a.avi", "a.mov", "a.wmv", "a.mkv"])
@pytest.mark.parametrize("date", ["2001-07-14T15:30:00.000000Z", None])
def test_a_tapes_date_is_kept_and_none_is_made_up(clips, tmp_path, name, date):
    tape = name in ("a.dv", "a.avi", "a.mov")
    with av.open(str(source := tmp_path / ("a.dv" if tape else name)), "w") as file:
        file.metadata.update({"creation_time": date} if date else {})
        film = file.add_stream("dvvideo" if tape else "mpeg4", 25, width=720, height=576)
        frames = [av.VideoFrame.from_ndarray(clips.numbered(0, (720, 576)), "rgb24") for _ in range(5)]
        file.mux([packet for frame in [*frames, None] for packet in film.encode(frame)])
    source = source if source.name == name else remuxed(source, tmp_path / name)
    assert clips.play(copied(source)).tags.get("creation_time") == date


def test_a_sidecar_corrects_a_films_tags(clips, tmp_path):
    plain = clips.write(tmp_path / "a.mp4", [clips.numbered(0)] * 2)
    source = remuxed(plain, tmp_path / "a.mov", tags={"creation_time": "2020-01-02T03:04:05Z"})
    record = {"description": "Lake", "photoTakenTime": {"timestamp": "298728000"}}
    (tmp_path / "a.mov.json").write_text(json.dumps(record | {"geoData": {"latitude": 48, "longitude": -11}}))
    tags = clips.play(copied(source)).tags
    assert tags["creation_time"].startswith("1979-06-20T12:00:00")
    assert (tags["description"], tags["location"]) == ("Lake", "+48.0000-011.0000/")
    (tmp_path / "a.xmp").write_bytes(xmp.packet(photoshop_DateCreated="1958"))
    tags = clips.play(copied(source)).tags
    assert tags["date"] == "1958" and "creation_time" not in tags


@pytest.mark.parametrize(("name", "start"), [("a.mp4", 0), ("a.mkv", 0), ("a.mkv", 600)])
def test_chapters_keep_their_names_and_times(clips, tmp_path, name, start):
    expected = [(0, 0.2, "Kirche"), (0.2, 0.48, "Früh & spät")]
    marks = [
        {"id": n + 1, "start": round(25 * (start + a)), "end": round(25 * (start + b))}
        | {"time_base": Fraction(1, 25), "metadata": {"title": title}}
        for n, (a, b, title) in enumerate(expected)
    ]
    source = clips.write(tmp_path / name, [clips.numbered(0)] * 12, sound=None, start=start, chapters=marks)
    with av.open(str(copied(source))) as file:
        times = [[float(one[at] * one["time_base"]) for at in ("start", "end")] for one in file.chapters()]
        assert [
            (*span, one["metadata"]["title"]) for span, one in zip(times, file.chapters(), strict=True)
        ] == expected


def pan(face, later_rows=None, step=(0, 4), count=6, grain=2):
    """Frames of a moving picture. The rows from `later_rows` on, every other one, are half a frame later."""
    rng, frames = np.random.default_rng(0), []
    for number in range(count):
        frame, later = (np.roll(face, np.multiply(step, 2 * number + half) // 2, (0, 1)) for half in (0, 1))
        if later_rows is not None:
            frame[later_rows::2] = later[later_rows::2]
        frames.append(np.uint8(np.clip(frame + rng.normal(0, grain, (*frame.shape[:2], 1)), 0, 255)))
    return frames


def comb(frame):
    rows = frame.astype(float)
    return np.abs(2 * rows[1:-1] - rows[2:] - rows[:-2]).mean()


@pytest.mark.parametrize("later_rows", [0, 1])
@pytest.mark.parametrize("codec", [{"codec": "huffyuv", "pix_fmt": "yuv422p"}, {"options": {"crf": "20"}}])
def test_fields_that_the_file_does_not_mark_are_seen_in_the_picture(clips, face, tmp_path, later_rows, codec):
    source = clips.write(tmp_path / "a.avi", pan(face, later_rows), sound=None, **codec)
    truth = pan(face, grain=0)[2]
    for choice, combed in ("auto", False), ("no", True):
        seen = clips.play(copied(source, deinterlace=choice)).pixels[2]
        assert (comb(seen) > 1.5 * comb(truth)) == combed
        assert combed or np.abs(seen - truth.astype(float)).mean() < 7
        assert "interlaced" in read_clip(source, None, choice).metadata.notes[0]


@pytest.mark.parametrize("step", [(0, 0), (0, 4), (1, 0), (2, 0), (3, 5)])
@pytest.mark.parametrize("grain", [0, 8])
def test_whole_frames_are_deinterlaced_only_on_demand(clips, face, tmp_path, step, grain):
    source = clips.write(tmp_path / "a.mp4", pan(face, None, step, 12, grain), sound=None)
    assert not read_clip(source).deinterlacing and "deint=all" in read_clip(source, None, "yes").deinterlacing


def test_cine_film_on_a_tape_keeps_all_its_rows(clips, face, tmp_path):
    how = {"codec": "mpeg2video", "options": {"flags": "+ildct+ilme", "qmax": "2"}, "sound": None}
    source = clips.write(tmp_path / "a.mpg", pan(face), **how)
    assert clips.play(source).frames[0].interlaced_frame and not read_clip(source).deinterlacing


@pytest.mark.parametrize("piped", [False, True])
def test_a_wmv_is_refused_wherever_it_is_cut(clips, tmp_path, piped):
    source = tmp_path / "a.wmv"
    with (
        source.open("wb") as raw,
        av.open(SimpleNamespace(write=raw.write) if piped else raw, "w", "asf") as file,
    ):
        film = file.add_stream("wmv2", 25, width=32, height=32)
        for frame in [*(av.VideoFrame.from_ndarray(rgb, "rgb24") for rgb in noise(100)), None]:
            file.mux(film.encode(frame))
    assert len(read_clip(source).timing) == 100
    for end in np.linspace(0.99, 0.3, 24) * source.stat().st_size:
        os.truncate(source, int(end))
        with pytest.raises(InputError, match="truncated"):
            read_clip(source)


def test_a_phones_trailer_is_no_cut(clips, tmp_path):
    source = clips.write(tmp_path / "a.mp4", [clips.numbered(0)] * 2)
    source.write_bytes(source.read_bytes() + b"\0\0\x01\x0a\x0e\0\0\0Image_UTC_Data1580000000000SEFT")
    assert len(read_clip(source).timing) == 2
