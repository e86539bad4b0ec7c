"""Behind nginx with its defaults: TLS, a sub-path and a password, in Chromium."""

import socket
import subprocess
import time
from contextlib import closing

import pytest
from gradio_client import Client, handle_file
from PIL import Image
from playwright.sync_api import expect

from codeformer_evidential.demo import gate
from codeformer_evidential.demo.server import serving
from codeformer_evidential.demo.settings import DemoSettings

CONFIG = """daemon off; master_process off; pid pid; error_log stderr; events {{}}
http {{
  access_log off; client_body_temp_path .; proxy_temp_path .;
  fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {{
    listen 127.0.0.1:{port} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
    location /family/photos/ {{ proxy_pass {demo}; }}
  }}
}}"""


@pytest.fixture
def address(restorers, free_port, temporary, program, tmp_path, monkeypatch):
    monkeypatch.setattr(gate, "_SECONDS_A_GUESS", 0)
    signing = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem"
    subprocess.run([program("openssl"), *signing.split()], cwd=tmp_path, check=True, capture_output=True)
    with serving(restorers, DemoSettings(port=free_port(), password="sesame")) as demo:
        (tmp_path / "nginx.conf").write_text(CONFIG.format(port=(port := free_port()), demo=demo))
        with subprocess.Popen(
            [program("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]
        ) as nginx:
            try:
                while nginx.poll() is None:
                    with socket.socket() as probe:
                        if not probe.connect_ex(("127.0.0.1", port)):
                            break
                    time.sleep(0.05)
                yield f"https://localhost:{port}/family/photos/"
            finally:
                nginx.terminate()


@pytest.mark.slow
def test_signing_in_restoring_and_downloading(browser, address, portrait, tiny_weights, temporary, tmp_path):
    with browser.new_page(ignore_https_errors=True) as page:
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(address)
        for password in "sesam", "sesame":
            page.get_by_label("Password").fill(password)
            page.keyboard.press("Enter")
            page.get_by_text("How it works" if password == "sesame" else "not the password").wait_for()
        for move in page.go_back, lambda: page.goto(f"{address}login"):
            move()
            expect(page.get_by_text("go to the computer that runs this page")).to_be_visible()
        assert [cookie["secure"] for cookie in page.context.cookies()] == [True]

        (large := tmp_path / "large.jpg").write_bytes(bytes(2**20 + 1))
        page.locator("#photo input").set_input_files(large)
        expect(page.get_by_role("alert")).to_contain_text("raise client_max_body_size")
        page.get_by_title("Grace Hopper").click()
        with page.expect_download() as started:
            page.get_by_text("Download the restored photo").click()
        assert Image.open(started.value.path()).size == (614, 720)
        assert page.locator("#line").input_value().startswith("codeformer-evidential restore -i examples/")
        for folder in tiny_weights.parent, temporary, portrait.parent:
            assert str(folder) not in page.content() + page.locator("#line").input_value()
        assert [url for url in asked if not url.startswith((address, "data:", "blob:"))] == []

    options = {"verbose": False, "analytics_enabled": False, "ssl_verify": False, "download_files": tmp_path}
    with closing(Client(address, auth=("", "sesame"), **options)) as client:
        result, *_ = client.predict(handle_file(portrait), api_name="/restore")
    assert Image.open(result).size == (614, 720)
