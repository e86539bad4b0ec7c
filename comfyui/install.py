"""Installs the package beside ComfyUI's own torch, OpenCV and ONNX Runtime. Run it with ComfyUI's Python."""

import re
import subprocess
import sys
from importlib import invalidate_caches, metadata
from importlib.util import find_spec
from pathlib import Path

# Each comes in several builds, and pip would put ours over the one that is there.
MODULES = {"torch": "torch", "onnxruntime": "onnxruntime", "opencv-python-headless": "cv2"}


def pip_install(*words: object) -> None:
    subprocess.run([sys.executable, "-m", "pip", "install", *map(str, words)], check=True)


def main() -> None:
    folder = Path(__file__).resolve().parent
    if not find_spec("torch"):
        sys.exit(f"{sys.executable} has no torch, so it is not ComfyUI's Python.")
    source = max(folder.glob("dist/*.whl"), default=folder.parent)
    if source.is_dir() and not (source / "codeformer_evidential").is_dir():
        sys.exit("Run comfyui/install.py in the project's folder, not its copy in custom_nodes.")
    pip_install("--no-deps", source)
    invalidate_caches()
    needs = {
        re.split(r"[^\w-]", need)[0]: need
        for need in metadata.requires("codeformer-evidential") or ()
        if "extra ==" not in need
    }
    pip_install(*(need for name, need in needs.items() if not (name in MODULES and find_spec(MODULES[name]))))
    print(f"ComfyUI keeps its torch {metadata.version('torch')}. The nodes are tested with {needs['torch']}.")


if __name__ == "__main__":
    main()
