import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

ROOT = Path(__file__).parents[1]

OFFLINE_RESTORE = """
import sys

def refuse_network(event, _):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise OSError("offline")

sys.addaudithook(refuse_network)
from codeformer_evidential.cli import main
from codeformer_evidential.core.files import shipped

assert shipped("weights").is_relative_to(sys.argv[1]) and (shipped("configs") / "tiny/stage1.yaml").is_file()
sys.exit(main(["restore", "-i", str(shipped("examples")), "-o", "out"]))
"""


def test_the_wheel_restores_offline_outside_the_checkout(tmp_path, bundled):
    site = tmp_path / "site"
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-index",
        "--no-deps",
        "--no-build-isolation",
    ]
    subprocess.run([*pip, "--target", site, ROOT], check=True)
    environment = os.environ | {"PYTHONPATH": str(site)}
    subprocess.run([sys.executable, "-c", OFFLINE_RESTORE, site], cwd=tmp_path, env=environment, check=True)

    records = [json.loads(line) for line in (tmp_path / "out/manifest.jsonl").read_text().splitlines()]
    assert [(record["status"], len(record["faces"])) for record in records] == [("restored", 1)] * 3
    expected = bundled.restore(ROOT / "examples/grace-hopper.jpg").image.astype(int)
    assert (
        np.abs(np.asarray(Image.open(tmp_path / "out/final_results/grace-hopper.png")) - expected).mean()
        < 0.1
    )
