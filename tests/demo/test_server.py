"""Starting, stopping, and leaving no photo behind."""

import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import httpx
import psutil
import pytest

from codeformer_evidential.core.errors import InputError, OutputError, SettingsError
from codeformer_evidential.demo.scratch import Scratch, Upload
from codeformer_evidential.demo.server import serving
from codeformer_evidential.demo.settings import DemoSettings
from codeformer_evidential.demo.workspace import Workspace

pytestmark = pytest.mark.usefixtures("temporary")


def upload(address, photo):
    answer = httpx.post(f"{address}gradio_api/upload", files={"files": photo.read_bytes()}, trust_env=False)
    return Path(answer.json()[0])


@pytest.fixture
def scratch():
    with closing(Scratch()) as scratch:
        yield scratch


def test_app_py_listens_on_loopback_and_deletes_its_uploads_at_exit(
    tiny_weights, portrait, free_port, tmp_path
):
    app, port = portrait.parents[1] / "app.py", free_port()
    command = [sys.executable, app, "--port", str(port), "--weights", tiny_weights]
    with subprocess.Popen(
        command, env=os.environ | {"TMPDIR": str(tmp_path)}, stdout=subprocess.PIPE, text=True
    ) as demo:
        try:
            assert (address := f"http://127.0.0.1:{port}/") in demo.stdout.readline()
            listening = [c.laddr for c in psutil.Process(demo.pid).net_connections() if c.status == "LISTEN"]
            assert listening == [("127.0.0.1", port)]
            assert upload(address, portrait).read_bytes() == portrait.read_bytes()
            assert list(tmp_path.glob("codeformer-demo-*"))
        finally:
            demo.terminate()
    assert demo.returncode == 0
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_uploads_expire_and_nothing_is_shared_unasked(restorers, portrait, free_port, monkeypatch):
    tunnels = []
    monkeypatch.setattr("gradio.networking.setup_tunnel", lambda **options: tunnels.append(options))
    monkeypatch.setenv("GRADIO_SHARE", "True")
    monkeypatch.delenv("GRADIO_ANALYTICS_ENABLED", raising=False)
    with serving(restorers, DemoSettings(port=free_port(), keep_minutes=0.01)) as address:
        assert httpx.get(f"{address}config", trust_env=False).json()["analytics_enabled"] is False
        path, patience = upload(address, portrait), time.monotonic() + 60
        while path.exists() and time.monotonic() < patience:
            time.sleep(0.1)
        assert not path.exists()
    assert tunnels == []


def test_a_public_link_that_cannot_be_made_is_an_error(restorers, free_port, monkeypatch, temporary):
    def offline(**_):
        raise ConnectionError

    monkeypatch.setattr("gradio.networking.setup_tunnel", offline)
    with (
        pytest.raises(SettingsError, match="No public link"),
        serving(restorers, DemoSettings(port=free_port(), share=True)),
    ):
        pass
    assert list(temporary.glob("codeformer-demo-*")) == []


def test_a_port_in_use_is_named(restorers):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with (
            pytest.raises(SettingsError, match=f"Port {port} is in use"),
            serving(restorers, DemoSettings(port=port)),
        ):
            pass


def test_a_photo_in_use_stays_and_an_unused_one_is_forgotten(restorers, scratch, portrait):
    workspace = Workspace(restorers, DemoSettings(keep_minutes=1), scratch)
    used, unused = ({"path": scratch.keep(name, portrait.read_bytes()), "orig_name": name} for name in "ab")
    first = scratch.uploaded(unused)
    photo = workspace.restore(first, workspace.choices())[0]
    assert workspace.restore(first, workspace.choices())[0] is photo
    for sent in used, unused:
        os.utime(sent["path"], (0, time.time() - 61))
    scratch.uploaded(used)
    workspace.sweep()
    assert Path(used["path"]).exists()
    with pytest.raises(InputError, match="add it again"):
        scratch.uploaded(unused)
    with pytest.raises(InputError, match="Cannot read"):
        workspace.restore(first, workspace.choices())


def test_only_uploads_are_opened(scratch, portrait):
    for path in portrait, scratch.served / ".." / "lock":
        with pytest.raises(InputError, match="Only an uploaded"):
            scratch.uploaded({"path": str(path), "orig_name": "a.jpg"})


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Tom & 祖母.jpg", "Tom & 祖母.jpg"),
        ("../a\\b.jpg", ".._a_b.jpg"),
        ("..", "stored.jpg"),
        ("é" * 101, "stored.jpg"),
    ],
)
def test_a_visitors_name_is_never_a_path(name, expected):
    assert Upload(Path("stored.jpg"), name).file_name == expected


def test_closing_waits_for_work_and_refuses_more():
    scratch = Scratch()
    with scratch.workspace() as folder:
        (stopping := threading.Thread(target=scratch.close)).start()
        scratch.closing.wait()
        stopping.join(0.1)
        (folder / "late").touch()
    stopping.join()
    with pytest.raises(OutputError, match="stopping"):
        scratch.keep("later", b"")
    assert not scratch.root.exists()


def test_the_next_demo_clears_up_after_a_killed_one_but_not_a_running_one(scratch, temporary):
    (killed := temporary / "codeformer-demo-killed" / "served").mkdir(parents=True)
    (killed / "photo.jpg").touch()
    Scratch().close()
    assert not killed.parent.exists()
    assert scratch.served.exists()
