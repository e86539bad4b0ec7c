"""The `/restore` route, and what the server refuses."""

import select
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import pytest
import tifffile
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError
from PIL import Image

from codeformer_evidential.cli import main


@pytest.fixture(scope="module")
def connect(address, tmp_path_factory):
    clients = []

    def new():
        # Plain HTTP: without `ssl_verify=False`, every request would load the certificates again.
        downloads = tmp_path_factory.mktemp("downloads")
        clients.append(
            Client(
                address, verbose=False, analytics_enabled=False, download_files=downloads, ssl_verify=False
            )
        )
        return clients[-1]

    yield new
    with ThreadPoolExecutor(len(clients)) as pool:  # Each waits a second for its heartbeat.
        list(pool.map(Client.close, clients))


@pytest.fixture(scope="module")
def client(connect):
    return connect()


@pytest.fixture
def http(address):
    with httpx.Client(base_url=f"{address}gradio_api", trust_env=False, timeout=60) as http:
        yield http


def call(http, path):
    """Name a file without uploading it, with as many values as the first release took."""
    sent = {"path": str(path), "meta": {"_type": "gradio.FileData"}}
    return http.post("call/restore", json={"data": [sent, *[None] * 7]})


def test_the_route_is_the_only_one_and_keeps_its_parameters(client):
    routes = client.view_api(return_format="dict")["named_endpoints"]
    assert list(routes) == ["/restore"]
    names = " ".join(parameter["parameter_name"] for parameter in routes["/restore"]["parameters"])
    assert names.startswith(
        "photo fidelity_weight upscale strength top_t vacuity_threshold skip_faces weights "
    )


def test_a_turned_16_bit_scan_gives_the_very_file_that_the_command_writes(
    client, portrait, tiny_weights, tmp_path
):
    pixels = np.array(Image.open(portrait)).astype(np.uint16) * 256 + 77
    tifffile.imwrite(scan := tmp_path / "scan.tif", np.rot90(pixels), extratags=[(274, "H", 1, 6)])
    result, heatmap, faces = client.predict(handle_file(scan), api_name="/restore")
    assert (
        main(
            [
                "restore",
                "-i",
                str(scan),
                "-o",
                str(tmp_path / "out"),
                "--weights",
                str(tiny_weights),
                "--device",
                "cpu",
            ]
        )
        == 0
    )

    data = Path(result).read_bytes()
    assert data == (tmp_path / "out/final_results/scan.png").read_bytes()
    assert (Image.open(result).size, data[24]) == ((614, 720), 16)
    np.testing.assert_array_equal(Image.open(heatmap), Image.open(tmp_path / "out/photo_heatmaps/scan.png"))
    assert [face["grade"] for face in faces] == ["uncalibrated"]


def test_it_takes_the_later_settings(client, restorer, portrait, tmp_path):
    Image.open(portrait).crop((30, 10, 286, 266)).save(face := tmp_path / "face.png")
    result, _, [record] = client.predict(handle_file(face), has_aligned=True, max_risk=0, api_name="/restore")
    assert (Image.open(result).size, record["box"]) == ((512, 512), [0, 0, 256, 256])
    assert "above the limit of 0" in record["untouched"]
    Image.fromarray(np.indices((360, 307))[0] < 150).save(mask := tmp_path / "mask.png")
    result, *_ = client.predict(handle_file(portrait), protect_mask=handle_file(mask), api_name="/restore")
    np.testing.assert_array_equal(Image.open(result), restorer.restore(portrait, protect_mask=mask).image)


@pytest.mark.slow
def test_eight_visitors_at_once_each_get_their_own_result(connect, restorer, portrait, tmp_path):
    """All call their file the same, and each pair sends the same photo with different settings."""
    visits = []
    for number in range(8):
        (path := tmp_path / str(number) / "photo.png").parent.mkdir()
        Image.open(portrait).rotate(3 * (number // 2)).save(path)
        visits.append((connect(), path, {"fidelity_weight": number / 8, "upscale": 1}))
    with ThreadPoolExecutor(8) as pool:
        answers = list(
            pool.map(lambda v: v[0].predict(handle_file(v[1]), api_name="/restore", **v[2]), visits)
        )
    received = [np.array(Image.open(answer[0])) for answer in answers]
    assert len({pixels.tobytes() for pixels in received}) == 8
    for pixels, (_, path, settings) in zip(received, visits, strict=True):
        np.testing.assert_array_equal(pixels, restorer.restore(path, **settings).image)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"fidelity_weight": 2}, "from 0 to 1"),
        ({"upscale": 16}, "megapixels, above the limit"),
        ({"skip_faces": "<b>"}, "'&lt;b&gt;', but must be text with face numbers"),
        ({"skip_faces": "1"}, "skip_faces names face 1, but the photo has 1"),
        ({"only_faces": "0,7"}, "only_faces names face 7"),
        ({"repair": "tears"}, "no repair called 'tears'"),
        ({"weights": "mine.safetensors"}, "must be one of"),
    ],
)
def test_a_wrong_setting_is_explained(client, portrait, settings, cause):
    with pytest.raises(AppError, match=cause):
        client.predict(handle_file(portrait), api_name="/restore", **settings)


def test_a_file_that_was_not_uploaded_is_neither_restored_nor_served(http, portrait, temporary):
    (private := temporary / "private.jpg").write_bytes(portrait.read_bytes())
    [uploaded] = http.post("upload", files={"files": ("a.jpg", portrait.read_bytes())}).json()
    [served] = temporary.glob("codeformer-demo-*/served")
    for path, event, status in (
        (uploaded, "complete", 200),
        (private, "error", 403),
        (portrait, "error", 403),
        (f"{served}/../../private.jpg", "error", 403),
    ):
        assert f"event: {event}" in http.get(f"call/restore/{call(http, path).json()['event_id']}").text
        assert http.get(f"file={str(path).replace('..', '%2E%2E')}").status_code == status


def test_a_web_address_is_not_fetched(http):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        url = f"http://127.0.0.1:{ours.getsockname()[1]}/photo.jpg"
        answer, relayed = call(http, url), http.get(f"file={url}")
        assert (answer.status_code, relayed.status_code, select.select([ours], [], [], 0)[0]) == (
            400,
            403,
            [],
        )
    assert "fetches nothing" in answer.text


def test_the_server_keeps_the_upload_limit_too(http, address):
    assert http.post("upload", files={"files": ("a.jpg", bytes(2 * 2**20 + 1))}).status_code == 413
    http.get(address)
    assert http.post(f"{address}demo/upload?name=a.jpg", files={"file": bytes(3 * 2**20)}).status_code == 413


def test_it_answers_only_to_its_own_names(http):
    assert http.get("info", headers={"Host": "localhost"}).status_code == 200
    assert http.get("info", headers={"Host": "elsewhere.invalid"}).status_code == 400
