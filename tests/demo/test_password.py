"""`--host` and `--password`."""

import re
from contextlib import ExitStack, closing
from functools import partial

import gradio as gr
import httpx
import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AuthenticationError
from PIL import Image

from codeformer_evidential.cli import main
from codeformer_evidential.core.errors import SettingsError
from codeformer_evidential.demo import gate
from codeformer_evidential.demo.server import serving
from codeformer_evidential.demo.settings import DemoSettings

PASSWORD, ASKER = "sésame & co", "0123456789abcdef"


@pytest.fixture(scope="module")
def address(restorers, free_port, temporary):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gate, "_SECONDS_A_GUESS", 0)
        with serving(restorers, DemoSettings(port=free_port(), password=PASSWORD)) as address:
            yield address


@pytest.fixture
def come(address):
    def arriving(password=None):
        http = stack.enter_context(httpx.Client(base_url=address, trust_env=False, verify=False, timeout=60))
        if password:
            http.post("login", data={"password": password})
        return http

    with ExitStack() as stack:
        yield arriving


def ask(http, route, of="", **state):
    while "progress" in (answer := http.post(f"demo/{route}?asker={ASKER}&of={of}", json=state).json()):
        pass
    return answer


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "nas.invalid", "127.0.0.1.invalid"])
def test_any_host_but_loopback_needs_one(host, capsys, monkeypatch):
    monkeypatch.delenv("CODEFORMER_EVIDENTIAL_PASSWORD", raising=False)
    assert main(["demo", "--host", host]) == 2
    assert "needs a password" in capsys.readouterr().err


def test_it_listens_where_it_is_told(restorers, free_port, temporary):
    with serving(restorers, DemoSettings(host="127.0.0.2", port=(port := free_port()))) as address:
        assert (address, httpx.get(address, trust_env=False).status_code) == (
            f"http://127.0.0.2:{port}/",
            200,
        )
    with (
        pytest.raises(SettingsError, match="not an address of this machine"),
        serving(restorers, DemoSettings(host="192.0.2.1", password="a")),
    ):
        pass


def test_nothing_is_served_without_it(come):
    known, wrong, forged = come(PASSWORD), come("sesame"), come()
    [(name, cookie)] = known.cookies.items()
    forged.cookies.set(name, f"f{cookie}")
    paths = {*gr.routes.App.create_app(gr.Blocks()).openapi()["paths"], "/demo/view", "/demo/files/a/b"}
    assert {"/config", "/theme.css", "/gradio_api/heartbeat/{session_hash}"} < paths
    for path in (re.sub("{.*?}", "a", path) for path in paths if "login" not in path):
        for answer in wrong.get(path), forged.post(path):
            assert answer.status_code == 401 and 'type="password"' in answer.text and not answer.cookies
    assert [known.get(path).status_code for path in ("/", "/config", "/theme.css")] == [200] * 3


def test_one_visitor_never_reaches_anothers_photos_or_job(come, portrait):
    ann, bob = come(PASSWORD), come(PASSWORD)
    upload = ann.post("demo/upload?name=a.jpg", files={"file": portrait.read_bytes()}).json()
    ask(ann, "do/start", album=[upload])
    assert "1 photo restored" in ask(ann, "view", tab="album")["slots"]["message"]
    files = ask(ann, "do/zip", ASKER)["file"], ask(ann, "do/file", "restored", photo=upload)["file"]
    assert [http.get(file).status_code for http in (ann, bob) for file in files] == [200, 200, 404, 404]
    assert "a.jpg" not in str(ask(bob, "view", tab="album"))
    assert list(ask(bob, "view", photo=upload)["slots"]) == ["message"]
    for verb in "zip", "stop", "resume", "start":
        assert list(ask(bob, f"do/{verb}", ASKER, album=[upload])) == ["error"]


def test_the_client_logs_in_and_its_results_are_its_own(address, come, portrait):
    connect = partial(Client, address, verbose=False, analytics_enabled=False, ssl_verify=False)
    with pytest.raises(AuthenticationError):
        connect(auth=("", "sesame"))
    with closing(connect(auth=("", PASSWORD), download_files=False)) as client:
        result, *_ = client.predict(handle_file(portrait), api_name="/restore")
    owner, other = come(), come(PASSWORD)
    owner.cookies.update(client.cookies)
    assert [http.get(result["url"]).status_code for http in (owner, other)] == [200, 403]
    event = other.post("gradio_api/call/restore", json={"data": [result]}).json()["event_id"]
    assert "Only an uploaded photo" in other.get(f"gradio_api/call/restore/{event}").text


@pytest.mark.parametrize(
    "line",
    ["protect_mask: {}", "keep_mask: ../{}", "face_parsing: {}", "max_megapixels: 900", "faces: {{3: }}"],
)
def test_a_recipe_names_nothing_on_the_server_and_fails_its_photo_alone(come, portrait, temporary, line):
    Image.new("L", Image.open(portrait).size).save(private := temporary / "private.png")
    http, recipe = come(PASSWORD), line.format(private)
    files = {"a.jpg": portrait.read_bytes(), "a.jpg.restore.yaml": recipe, "b.png": private.read_bytes()}
    photo, *others = (http.post(f"demo/upload?name={n}", files={"file": (n, files[n])}).json() for n in files)
    alone = ask(http, "view", photo=photo, edits={"beside": others[:1]})["slots"]
    ask(http, "do/start", album=[photo, *others])
    together = ask(http, "view", tab="album")["slots"]["message"]
    assert list(alone) == ["message"] and "1 with no face, 1 failed" in together
    for message in alone["message"], together:
        assert f"a.jpg.restore.yaml: {line.partition(':')[0]} " in message and str(temporary) not in message
