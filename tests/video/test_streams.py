"""Reading and writing alone: every frame goes straight through."""

from fractions import Fraction

import av
import numpy as np
import pytest

from codeformer_evidential.batch.settings import VideoSettings
from codeformer_evidential.core.errors import InputError
from codeformer_evidential.media.video.reading import frame_pixels, read_clip
from codeformer_evidential.media.video.writing import writing_video

UNEVEN = [0, 40, 80, 200, 210, 250, 400, 440, 450, 600, 640, 680]


def copied(source, **settings):
    clip, result = read_clip(source), source.with_name("result.mp4")
    video = VideoSettings(**settings)
    with writing_video(
        result, clip, clip.colours, clip.tags, crf=video.video_crf, fps=video.save_video_fps
    ) as writer:
        for picture in clip.pictures():
            writer.add(picture.pixels)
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


@pytest.mark.parametrize("share", [0.01, 0.35, 0.6, 0.8])
@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("a.mp4", {}),
        ("streamable.mp4", {"container": {"movflags": "faststart"}}),
        ("a.mkv", {}),
        ("a.avi", {"codec": "mpeg4", "sound": "pcm_s16le"}),
        ("a.mpg", {"codec": "mpeg1video", "sound": None}),
        ("a.mts", {"sound": None}),
    ],
)
def test_a_truncated_file_is_refused(clips, tmp_path, name, how, share):
    noise = list(np.random.default_rng(0).integers(0, 255, (50, 48, 64, 3), np.uint8))
    source = clips.write(tmp_path / name, noise, **how)
    assert len(read_clip(source).timing) == 50
    source.write_bytes(source.read_bytes()[: round(share * source.stat().st_size)])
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
    assert frame_pixels(source, 1) == 64 * 48
    with pytest.raises(InputError, match="--max-megapixels"):
        frame_pixels(source, 0.001)


def test_a_failure_midway_leaves_no_file(clips, tmp_path):
    clip = read_clip(clips.write(tmp_path / "a.mp4", [clips.numbered(0)] * 30))
    writing = writing_video(tmp_path / "b.mp4", clip, clip.colours, {}, crf=17)
    with pytest.raises(KeyboardInterrupt), writing as writer:
        for _ in range(20):
            writer.add(clips.numbered(0))
        raise KeyboardInterrupt
    assert [path.name for path in tmp_path.iterdir()] == ["a.mp4"]
