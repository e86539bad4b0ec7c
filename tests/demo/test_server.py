"""Starting, stopping, and leaving no photo behind."""

import io
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import httpx
import numpy as np
import psutil
import pytest
from PIL import Image

from codeformer_evidential.core.errors import InputError, OutputError, SettingsError
from codeformer_evidential.demo.album import Albums
from codeformer_evidential.demo.album_view import album_view
from codeformer_evidential.demo.brush import Painting
from codeformer_evidential.demo.command import for_powershell
from codeformer_evidential.demo.scratch import Scratch, file_name
from codeformer_evidential.demo.server import serving
from codeformer_evidential.demo.settings import DemoSettings
from codeformer_evidential.demo.state import State, Stroke, Upload
from codeformer_evidential.demo.uploads import arranged
from codeformer_evidential.demo.workspace import Visit, Workspace

pytestmark = pytest.mark.usefixtures("temporary")


def upload(address, photo, cookies=None):
    files = {"files": photo.read_bytes()}
    answer = httpx.post(f"{address}gradio_api/upload", files=files, cookies=cookies, trust_env=False)
    return Path(answer.json()[0])


@pytest.fixture
def scratch():
    with closing(Scratch()) as scratch:
        yield scratch


@pytest.mark.slow
def test_app_py_listens_on_loopback_and_deletes_its_uploads_at_exit(
    tiny_weights, portrait, free_port, tmp_path
):
    app, port = portrait.parents[1] / "app.py", free_port()
    command = [sys.executable, app, "--port", str(port), "--weights", tiny_weights]
    variables = os.environ | {"TMPDIR": str(tmp_path), "CODEFORMER_EVIDENTIAL_PASSWORD": "sesame"}
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as demo:
        try:
            address = f"http://127.0.0.1:{port}/"
            assert address in demo.stdout.readline()
            listening = [c.laddr for c in psutil.Process(demo.pid).net_connections() if c.status == "LISTEN"]
            assert listening == [("127.0.0.1", port)]
            cookies = httpx.post(f"{address}login", data={"password": "sesame"}, trust_env=False).cookies
            assert cookies and upload(address, portrait, cookies).read_bytes() == portrait.read_bytes()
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


def test_a_public_link_gets_a_password(restorers, free_port, monkeypatch, capsys):
    monkeypatch.setattr("gradio.networking.setup_tunnel", lambda *_, **__: "https://link.invalid")
    with serving(restorers, DemoSettings(port=free_port(), share=True, password=" ")) as address:
        password = capsys.readouterr().out.partition("The password is ")[2].strip()
        with httpx.Client(base_url=address, trust_env=False) as http:
            assert len(password) >= 16 and http.get("config").status_code == 401
            http.post("login", data={"password": password})
            assert http.get("config").status_code == 200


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
    used, unused = (scratch.keep("ann", "a.jpg", portrait.read_bytes() + end) for end in (b"", b"\0"))
    photo = workspace.photo(unused, choices := workspace.choices())
    assert workspace.photo(unused, choices) is photo
    with scratch.holding("ann", "job") as job:
        for entry in used.parent, unused.parent, job:
            os.utime(entry, (0, time.time() - 61))
        scratch.find("ann", used.parent.name, "a.jpg")
        workspace.sweep()
        assert used.exists() and job.exists()
    with pytest.raises(InputError, match=r"a\.jpg was deleted"):
        scratch.find("ann", unused.parent.name, "a.jpg")
    with pytest.raises(InputError, match="Cannot read"):
        workspace.photo(unused, choices)


def test_an_album_is_kept_by_a_look_and_is_not_resumed_once_it_has_gone(restorers, scratch):
    workspace = Workspace(restorers, DemoSettings(keep_minutes=1), scratch)
    upload = Upload(entry=scratch.keep("ann", "a.jpg", b"no picture").parent.name, name="a.jpg")
    albums, visit = Albums(workspace), Visit(workspace, "ann", False, State(album=[upload]))
    albums.start(visit, "job", workspace.choices())
    [job] = albums.of("ann")
    job.ended.wait()
    os.utime(job.folder, (0, time.time() - 61))
    shown = album_view(visit, [job], None)["slots"]["message"]
    assert "after 1 minute unused" in shown and str(scratch.root) not in shown
    workspace.sweep()
    assert albums.archive("ann", "job").exists()
    scratch.sweep(-1)
    albums.go_on("ann", "job")
    assert not job.folder.exists()
    assert "The results for a.jpg were deleted" in album_view(visit, [job], None)["slots"]["message"]


def test_the_eraser_lifts_paint_and_keeps_the_repair_from_found_marks():
    def row(*strokes, finding=True):
        lines = (
            Stroke(tool=tool, width=0.1, points=[(start, 0.5), (end, 0.5)]) for tool, start, end in strokes
        )
        files = Painting(tuple(lines), (100, 20)).files(finding)
        masks = {name: np.array(Image.open(io.BytesIO(data))) for name, (_, data) in files.items()}
        return {name: mask[10, [20, 50, 80]].tolist() for name, mask in masks.items()}

    fill, keep = ("scratch_mask", 0.1, 0.3), ("keep_mask", 0.4, 0.6)
    assert row(fill, keep, ("eraser", 0.1, 0.9)) == {"keep_mask": [True, False, True]}
    assert row(fill, keep, ("eraser", 0, 1), finding=False) == {}
    assert row(keep, ("clear", 0, 0), fill) == {"scratch_mask": [True, False, False]}


def test_a_visitor_finds_only_their_own_files(scratch):
    entry = scratch.keep("ann", "a.jpg", b"").parent.name
    scratch.keep("bob", "b.jpg", b"b")
    for named in (entry, "a.jpg"), (f"../ann/{entry}", "a.jpg"), ("..", "lock"), ("..", f"ann/{entry}/a.jpg"):
        with pytest.raises(InputError):
            scratch.find("bob", *named)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Tom & 祖母.jpg", "Tom & 祖母.jpg"),
        ("../a\\b.jpg", ".._a_b.jpg"),
        ("..", "photo"),
        ("é" * 200 + ".jpg", "é" * 90 + ".jpg"),
        ("CON.png", "CON_.png"),
        ("nul .old.jpg", "nul_ .old.jpg"),
        ("com¹.tif", "com¹_.tif"),
        ("conrad.jpg", "conrad.jpg"),
    ],
)
def test_a_visitors_name_is_never_a_path_or_a_device(name, expected):
    assert file_name(name) == file_name(expected) == expected


@pytest.mark.parametrize(
    ("drops", "expected"),
    [
        ("a.jpg a.xmp | A.jpg A.jpg.xmp b.jpg", "a.jpg a.xmp | 2/A.jpg 2/A.jpg.xmp 2/b.jpg"),
        ("a.jpg | a.tif a.xmp", "a.jpg | 2/a.tif 2/a.xmp"),
        ("a(1).jpg | a.jpg a.jpg(1).json", "a(1).jpg | 2/a.jpg 2/a.jpg(1).json"),
        ("a.jpg | a.tif | a.1.jpg | a.jpg", "a.jpg | a.tif | a.1.jpg | 2/a.jpg"),
        ("a.jpg | b.jpg a.xmp", "a.jpg | b.jpg -"),
        ("a.jpg a.jpg a.xmp a.txt", "a.jpg 2/a.jpg - -"),
        ("b.jpg | a.jpg b.jpg | a.xmp b.xmp", "b.jpg | 2/a.jpg 2/b.jpg | 2/a.xmp -"),
    ],
)
def test_a_sidecar_lies_beside_its_own_photo_or_is_passed_over(drops, expected):
    uploads = [
        Upload(entry=f"{number}.{place}", name=name, drop=str(number) * ("jpg" in drop or "tif" in drop))
        for number, drop in enumerate(drops.split("|"))
        for place, name in enumerate(drop.split())
    ]
    placed, remarks = arranged(uploads)
    paths = {upload: path for path, upload in placed.items()}
    assert [paths.get(upload, "-") for upload in uploads] == expected.replace("|", "").split()
    assert len(remarks) == expected.split().count("-")


def test_a_name_stays_text_in_powershell():
    words = ["C:\\My Tools\\run.exe", "restore", "--skip-faces", "0,2", "-i", "Ann’s $(a)'.jpg"]
    assert (
        for_powershell(words) == "& 'C:\\My Tools\\run.exe' restore --skip-faces '0,2' -i 'Ann’’s $(a)''.jpg'"
    )


def test_closing_waits_for_work_and_refuses_more():
    scratch = Scratch()
    with scratch.holding("ann", "job") as folder:
        (stopping := threading.Thread(target=scratch.close)).start()
        scratch.closing.wait()
        stopping.join(0.1)
        (folder / "late").touch()
    stopping.join()
    with pytest.raises(OutputError, match="stopping"):
        scratch.keep("ann", "later", b"")
    assert not scratch.root.exists()


def test_the_next_demo_clears_up_after_a_killed_one_but_not_a_running_one(scratch, temporary):
    (killed := temporary / "codeformer-demo-killed" / "served").mkdir(parents=True)
    (killed / "photo.jpg").touch()
    Scratch().close()
    assert not killed.parent.exists()
    assert scratch.served.exists()
