"""Against a server of the test's own, on the loopback interface."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from codeformer_evidential.core import weights as sources
from codeformer_evidential.core.errors import CheckpointError, OutputError
from codeformer_evidential.core.weights import CACHE_VARIABLE, Download
from codeformer_evidential.models import resolve_weights

CONTENT = bytes(range(256)) * 1000
SHA256 = hashlib.sha256(CONTENT).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        kind = self.path.split("/")[1]
        if kind == "hangs-up":
            return
        body = CONTENT if kind in ("good", "cut") else b"<html>Sign in to the network"
        self.send_response({"moved": 302, "absent": 404}.get(kind, 200))
        self.send_header("Location", "/good/stored")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:1000] if kind == "cut" else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache"))
    return tmp_path / "cache"


def download(server, kind):
    return Download(f"http://127.0.0.1:{server.server_port}/{kind}/codeformer.pth", SHA256)


def test_named_weights_follow_a_redirect_and_are_fetched_once(server, cache, monkeypatch):
    monkeypatch.setitem(sources.RELEASED, "codeformer", download(server, "moved"))
    assert resolve_weights("codeformer") == resolve_weights("codeformer") == cache / "codeformer.pth"
    assert [path.read_bytes() for path in cache.iterdir()] == [CONTENT]
    assert server.requests == ["/moved/codeformer.pth", "/good/stored"]


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("absent", "404"),
        ("hangs-up", "closed connection"),
        ("cut", "incomplete"),
        ("portal", "wrong SHA-256"),
    ],
)
def test_a_failed_download_leaves_nothing_and_says_where_the_file_goes(server, cache, kind, cause):
    with pytest.raises(CheckpointError, match=cause) as caught:
        download(server, kind).fetch()
    assert str(cache / "codeformer.pth") in str(caught.value)
    assert not list(cache.iterdir())


def test_a_file_placed_by_hand_needs_no_network_but_is_checked(server, cache):
    cache.mkdir()
    (path := cache / "codeformer.pth").write_bytes(CONTENT)
    assert download(server, "good").fetch() == path
    path.write_bytes(CONTENT[:-1])
    with pytest.raises(CheckpointError, match=r"codeformer\.pth is damaged.*Delete it"):
        download(server, "good").fetch()
    assert (server.requests, path.read_bytes()) == ([], CONTENT[:-1])


def test_an_unwritable_cache_is_named_before_anything_is_fetched(server, cache):
    cache.touch()
    with pytest.raises(OutputError, match=f"Cannot write.*{CACHE_VARIABLE}"):
        download(server, "good").fetch()
    assert server.requests == []
