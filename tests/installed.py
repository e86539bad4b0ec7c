"""Run outside the checkout: the installed wheel restores a photo and a video, with no network."""

import json
import re
import shutil
import sys
from importlib.metadata import requires, version
from pathlib import Path

import av
import numpy as np
from PIL import Image

from codeformer_evidential.cli import main
from codeformer_evidential.core.files import shipped


def refuse_network(event, _):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise OSError("offline")


def bounded():
    """Each plain, HEIC or video dependency, with its lower bound."""
    for line in requires("codeformer-evidential"):
        optional = "extra ==" in line and not re.search("'(heic|video)'", line)
        if not optional and not ("python_version < '3.15'" in line and sys.version_info >= (3, 15)):
            yield re.match(r"[\w-]+", line)[0], re.search(r">=([\d.]+)", line)[1]


def write_video(path, photo):
    with av.open(str(path), "w") as file:
        film, sound = file.add_stream("mpeg4", 25, width=128, height=160), file.add_stream("pcm_s16le", 48000)
        for _ in range(2):
            file.mux(film.encode(av.VideoFrame.from_ndarray(np.array(photo.resize((128, 160))), "rgb24")))
        samples = av.AudioFrame.from_ndarray(np.zeros((1, 3840), np.int16), "s16", "mono")
        samples.sample_rate = 48000
        file.mux(film.encode() + sound.encode(samples) + sound.encode())


print(f"Python {sys.version.split()[0]}", *(f"{name} {version(name)}" for name, _ in bounded()), sep=", ")
if "lowest" in sys.argv:
    assert all(f"{version(name)}.".startswith(f"{bound}.") for name, bound in bounded())
assert shipped("weights").parent.name == "codeformer_evidential"
assert (shipped("configs") / "tiny/stage1.yaml").is_file()

sys.addaudithook(refuse_network)
Path("in").mkdir()
photo = Image.open(shutil.copy(shipped("examples") / "grace-hopper.jpg", "in/photo.jpg")).convert("RGB")
write_video("in/film.avi", photo)
assert main(["restore", "-i", "in", "-o", "out", "-s", "1"]) == 0
lines = map(json.loads, Path("out/manifest.jsonl").read_text().splitlines())
assert [(line["status"], len(line["faces"])) for line in lines] == [("restored", 1)] * 2
change = np.abs(np.array(Image.open("out/final_results/photo.png")) - np.array(photo, float)).mean()
assert 0.1 < change < 10, change
with av.open("out/film.mp4") as file:
    assert len(file.streams.audio) == 1 and len(list(file.decode(video=0))) == 2
