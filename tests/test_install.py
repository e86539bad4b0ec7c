import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).parents[1]
CPU_INDEX = "--index-url https://download.pytorch.org/whl/cpu"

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


@pytest.mark.slow
def test_installed_from_a_git_url_it_restores_the_examples_offline(tmp_path, bundled):
    """`.ci/install` does the same from a built wheel."""
    site, repository = tmp_path / "site", tmp_path / "project.git"
    git = ["git", f"--git-dir={repository}", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    git += ["-c", "core.compression=0", "-c", "commit.gpgsign=false"]
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "All"]):
        subprocess.run([*git, "--work-tree=.", *words], cwd=ROOT, check=True)
    offline = "--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--no-compile", "--no-cache-dir"
    pip = sys.executable, "-m", "pip", "install", *offline, "--target", site
    subprocess.run([*pip, f"git+{repository.as_uri()}"], check=True)

    environment = os.environ | {"PYTHONPATH": str(site)}
    subprocess.run([sys.executable, "-c", OFFLINE_RESTORE, site], cwd=tmp_path, env=environment, check=True)
    records = [json.loads(line) for line in (tmp_path / "out/manifest.jsonl").read_text().splitlines()]
    assert len(records) >= 3 and {record["status"] for record in records} == {"restored"}
    expected = bundled.restore(ROOT / "examples/grace-hopper.jpg").image.astype(int)
    found = np.asarray(Image.open(tmp_path / "out/final_results/grace-hopper.png"))
    assert np.abs(found - expected).mean() < 0.1


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux's default torch is the CUDA build")
@pytest.mark.parametrize(("gpu", "reachable"), [(False, True), (False, False), (True, True)])
def test_setup_asks_for_the_cpu_build_without_a_gpu_and_goes_on_if_it_cannot_be_had(tmp_path, gpu, reachable):
    """Python and nvidia-smi are stand-ins, so nothing is installed."""
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    programs = tmp_path / ".venv" / "bin"
    programs.mkdir(parents=True)
    for name, text in {
        "python": f'echo "$*" >>calls; case "$*" in *--index-url*) exit {int(not reachable)}; esac',
        "nvidia-smi": f"exit {int(not gpu)}",
    }.items():
        (programs / name).write_text(f"#!/bin/sh\n{text}\n")
        (programs / name).chmod(0o755)
    for name in ("pyproject.toml", "constraints.txt"):
        (tmp_path / name).touch()
    environment = {"PATH": f"{programs}:{os.environ['PATH']}", "PYTHON": "true"}
    for _ in range(2):
        subprocess.run([tmp_path / "scripts" / "setup", "all"], env=environment, check=True)
    *first, last = (line for line in (tmp_path / "calls").read_text().splitlines() if "pip install" in line)
    assert [CPU_INDEX in line for line in first] == ([] if gpu else [True])
    assert last.endswith("--editable .[all]") and "--index-url" not in last
