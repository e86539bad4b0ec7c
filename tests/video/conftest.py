from fractions import Fraction
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from codeformer_evidential import Restorer

BEEP_AT = 0.3


def numbered(number, size=(64, 48)):
    """A frame whose grey level tells its number, with a red top left corner."""
    frame = np.full((size[1], size[0], 3), 30 + 8 * number, np.uint8)
    frame[:16, :16] = 200, 40, 40
    return frame


def write_clip(path, frames, rate=25, codec="libx264", sound="aac", times=None, start=0, **more):
    """The sound is silent but for a beep from `BEEP_AT` on. `times` are in milliseconds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", container_options=more.pop("container", {})) as file:
        file.metadata["title"] = "Wedding"
        file.set_chapters(more.pop("chapters", []))
        tick = Fraction(1, 1000) if times else 1 / Fraction(rate)
        film = file.add_stream(codec, rate, more.pop("options", {}), time_base=tick)
        film.height, film.width = frames[0].shape[:2]
        film.pix_fmt = more.pop("pix_fmt", "yuv420p")
        film.set_display_rotation(*more.pop("display", (0,)))
        for name, value in more.items():
            setattr(film.codec_context, name, value)
        track = sound and file.add_stream(sound, 48000, layout="mono")
        for number, rgb in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(rgb, "rgb24" if rgb.dtype == np.uint8 else "rgb48le")
            frame.pts, frame.time_base = (times[number] if times else number) + round(start / tick), tick
            file.mux(film.encode(frame))
        file.mux(film.encode())
        if track:
            at = np.arange(round(48000 * (times[-1] / 1000 if times else len(frames) / rate))) / 48000
            wave = (0.5 * np.sin(2 * np.pi * 880 * at) * (at >= BEEP_AT)).astype(np.float32)
            samples = av.AudioFrame.from_ndarray(wave[None], "flt", "mono")
            samples.sample_rate, samples.pts, samples.time_base = 48000, 48000 * start, Fraction(1, 48000)
            file.mux(track.encode(samples) + track.encode())
    return path


def play(path):
    """What a player shows and sounds, with times counted from the first frame."""
    with av.open(str(path)) as file:
        frames, tags = list(file.decode(video=0)), dict(file.metadata)
        shape, audible = file.streams.video[0].sample_aspect_ratio, bool(file.streams.audio)
    times = np.sort([frame.time for frame in frames])
    seen = SimpleNamespace(frames=frames, times=times - times[0], tags=tags, shape=shape, beep=None, end=None)
    seen.pixels = [frame.to_ndarray(format="rgb24") for frame in frames]
    if audible:
        with av.open(str(path)) as file:
            parts = list(file.decode(audio=0))
        wave = np.abs(np.concatenate([part.to_ndarray()[0] for part in parts]).astype(float))
        begins, rate = parts[0].time - times[0], parts[0].sample_rate
        seen.beep, seen.end = begins + np.argmax(wave > wave.max() / 2) / rate, begins + len(wave) / rate
    return seen


@pytest.fixture(scope="session")
def clips():
    return SimpleNamespace(numbered=numbered, write=write_clip, play=play)


@pytest.fixture(scope="session")
def restorer(tiny_weights):
    return Restorer(tiny_weights, device="cpu", precision="float32")


@pytest.fixture(scope="session")
def face(portrait):
    """(160, 128, 3): one face."""
    return cv2.resize(np.array(Image.open(portrait).convert("RGB")), (128, 160), interpolation=cv2.INTER_AREA)
