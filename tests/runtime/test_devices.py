import subprocess
import sys
import threading

import pytest
import torch

from codeformer_evidential.core.devices import choose_device, choose_precision, running_on
from codeformer_evidential.core.errors import RestorationError, SettingsError


@pytest.fixture
def gpus(monkeypatch):
    def pretend(count, capability=(8, 6), built=("sm_75", "sm_80", "sm_100", "compute_100")):
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: f"card {capability}")
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: built)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: count > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)

    return pretend


@pytest.mark.parametrize(
    ("count", "name", "expected"),
    [(0, "auto", "cpu"), (1, "auto", "cuda"), (1, "cpu", "cpu"), (2, "cuda:1", "cuda:1")],
)
def test_the_device_follows_the_hardware(gpus, count, name, expected):
    gpus(count)
    assert choose_device(name) == torch.device(expected)


@pytest.mark.parametrize(
    ("count", "name", "remedy"),
    [
        (0, "cuda", "CUDA build of torch"),
        (1, "cuda:1", "sees 1 CUDA"),
        (0, "mps", "Apple silicon"),
        (0, "gpu", "must be auto, cpu, cuda"),
        (1, "cuda:256", "must be auto, cpu, cuda"),
    ],
)
def test_an_absent_device_is_refused_with_the_way_to_get_it(gpus, count, name, remedy):
    gpus(count)
    with pytest.raises(SettingsError, match=remedy):
        choose_device(name)


@pytest.mark.parametrize(("native", "expected"), [(True, torch.bfloat16), (False, torch.float32)])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_bfloat16_only_where_it_is_native(monkeypatch, device, native, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native}, raising=False)
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (8, 0) if native else (7, 5))
    assert choose_precision("auto", torch.device(device)) == expected
    assert choose_precision("float32", torch.device(device)) == torch.float32


@pytest.mark.parametrize("command", [[], ["restore"], ["export"]])
def test_help_imports_no_heavy_library(command):
    call = [sys.executable, "-X", "importtime", "-m", "codeformer_evidential", *command, "--help"]
    finished = subprocess.run(call, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
    assert "argparse" in imported and not imported & {"torch", "numpy", "cv2"}


@pytest.mark.parametrize(
    ("capability", "works"), [((6, 1), False), ((7, 0), False), ((9, 0), False), ((12, 0), True)]
)
def test_a_card_that_torch_has_no_kernels_for_is_passed_over_with_a_note(gpus, capsys, capability, works):
    gpus(1, capability)
    assert choose_device("auto").type == ("cuda" if works else "cpu")
    assert ("so the CPU is used" in capsys.readouterr().err) != works
    if not works:
        with pytest.raises(SettingsError, match="no kernels for the card"):
            choose_device("cuda")
    gpus(1, capability, built=("gfx90a",))
    assert choose_device("auto").type == "cuda"


@pytest.mark.parametrize(
    ("first", "second", "waits"),
    [("mps", "mps:0", True), ("cuda", "cuda:0", True), ("cuda:0", "cuda:1", False), ("cpu", "cpu", False)],
)
def test_one_thread_at_a_time_has_a_gpu(first, second, waits):
    entered = threading.Event()

    def other():
        with running_on(torch.device(second)):
            entered.set()

    with running_on(torch.device(first)), running_on(torch.device(first)):
        threading.Thread(target=other).start()
        assert entered.wait(0.2 if waits else 30) != waits
    assert entered.wait(30)


def test_only_a_lack_of_memory_is_called_so():
    with pytest.raises(RestorationError, match="cpu has too little memory"), running_on(torch.device("cpu")):
        torch.empty(2**60, dtype=torch.uint8)
    with pytest.raises(RuntimeError, match="illegal memory"), running_on(torch.device("cuda")):
        raise RuntimeError("CUDA error: an illegal memory access was encountered")
