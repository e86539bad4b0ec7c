"""The networks are real, and their weights are made here."""

import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from spandrel.architectures.Compact import Compact
from spandrel.architectures.ESRGAN import ESRGAN

from codeformer_evidential import Settings
from codeformer_evidential.batch import restore_folder
from codeformer_evidential.core.errors import CheckpointError, MissingExtraError, RestorationError
from codeformer_evidential.core.files import sha256_of
from codeformer_evidential.core.weights import RELEASED
from codeformer_evidential.runtime.upscaling import Upscaler

CPU = torch.device("cpu")


def released_names(tensors, blocks):
    """From the old ESRGAN layout, which spandrel builds, to that of Real-ESRGAN's files."""
    ends = {"0": "conv_first", f"1.sub.{blocks}": "conv_body", "3": "conv_up1", "6": "conv_up2"}
    ends |= {"8": "conv_hr", "10": "conv_last"}
    for name, tensor in tensors.items():
        layer, _, kind = name.removeprefix("model.").rpartition(".")
        inner = layer.replace("1.sub", "body").replace("RDB", "rdb").removesuffix(".0")
        yield f"{ends.get(layer, inner)}.{kind}", tensor


@pytest.fixture(scope="module")
def rrdb(tmp_path_factory):
    """RealESRGAN_x2plus with 2 of its 23 blocks, scaled so that its output spans the grey scale."""
    torch.manual_seed(0)
    network = ESRGAN(in_nc=12, out_nc=3, num_filters=64, num_blocks=2, scale=4, shuffle_factor=2).eval()
    last = network.model[-1]
    with torch.no_grad():
        last.bias.zero_()
        last.weight *= 0.1 / network(torch.rand(1, 3, 16, 16)).std((2, 3)).mean()
        last.bias += 0.5 - network(torch.rand(1, 3, 16, 16)).mean((0, 2, 3))
    path = tmp_path_factory.mktemp("upscalers") / "RealESRGAN_x2plus.pth"
    torch.save({"params_ema": dict(released_names(network.state_dict(), 2))}, path)
    return network, path


def brightening(path, by, scale=2, channels=3):
    """A network that repeats each pixel and adds a constant."""
    tensors = Compact(
        num_in_ch=channels, num_out_ch=channels, num_feat=4, num_conv=1, upscale=scale
    ).state_dict()
    tensors = {name: torch.zeros_like(tensor) for name, tensor in tensors.items()}
    tensors["body.4.bias"] += by / 255
    torch.save({"params": tensors}, path)
    return str(path)


def test_the_released_layout_gives_the_network_s_own_output(rrdb, photo):
    network, path = rrdb
    with torch.no_grad():
        expected = network(torch.from_numpy(photo[:40, :48] / 255).float().movedim(-1, 0)[None])[0]
    result = Upscaler(str(path), CPU)(photo[:40, :48], (96, 80), 0)
    np.testing.assert_allclose(result, expected.clamp(0, 1).movedim(0, -1) * 255, atol=0.51)


def test_tiles_agree_with_the_whole_and_leave_no_seam(rrdb, photo):
    upscaler = Upscaler(str(rrdb[1]), CPU)
    whole, tiled = (upscaler(photo, (202, 254), tile).astype(int) for tile in (0, 67))
    assert whole.std() > 10
    assert np.abs(whole - tiled).mean() < 0.01 and np.abs(whole - tiled).max() <= 1


def test_a_network_that_sees_the_whole_tile_leaves_no_step(tmp_path, monkeypatch):
    upscaler = Upscaler(brightening(tmp_path / "a.pth", 0), CPU)
    monkeypatch.setattr(
        upscaler, "_run", lambda tile: np.full((2 * len(tile), 2 * tile.shape[1], 3), tile.mean())
    )
    ramp = np.broadcast_to(np.arange(200, dtype=np.uint8)[:, None], (8, 200, 3))
    result = upscaler(ramp, (400, 16), 50).astype(int)
    assert np.ptp(result) > 100 and np.abs(np.diff(result, axis=1)).max() <= 2


@pytest.mark.parametrize("depth", [np.uint8, np.uint16])
def test_any_factor_and_depth_give_the_size_asked_for(tmp_path, depth):
    pixels = np.random.default_rng(0).integers(0, np.iinfo(depth).max, (37, 70, 3), depth)
    result = Upscaler(brightening(tmp_path / "a.pth", 0, scale=4), CPU)(pixels, (140, 74), 32)
    np.testing.assert_array_equal(result, pixels.repeat(2, 0).repeat(2, 1))


def test_background_and_faces_are_upscaled_apart(restorer, photo, tmp_path, monkeypatch):
    (tmp_path / "cache").mkdir()
    release = RELEASED["realesrgan"]
    brightening(release.path, 20)
    monkeypatch.setitem(RELEASED, "realesrgan", replace(release, sha256=sha256_of(release.path)))
    plain = restorer.restore(photo)
    x, y = (2 * np.reshape(plain.faces[0].box, (2, 2)).mean(0)).astype(int)
    middle, corner = np.s_[y - 9 : y + 9, x - 9 : x + 9], np.s_[-20:, :20]
    for flags, gains in [({"bg_upsampler": "realesrgan"}, (0, 20)), ({"face_upsample": True}, (20, 0))]:
        change = restorer.restore(photo, **flags).image - plain.image.astype(float)
        assert (change[middle].mean(), change[corner].mean()) == pytest.approx(gains, abs=2)


def test_protected_pixels_are_not_given_to_the_upscaler(restorer, photo, tmp_path):
    mask = np.zeros(photo.shape[:2], np.uint8)
    mask[-10:] = 255
    Image.fromarray(mask).save(tmp_path / "mask.png")
    flags = {"bg_upsampler": brightening(tmp_path / "a.pth", 20), "protect_mask": str(tmp_path / "mask.png")}
    result = restorer.restore(photo, upscale=1, **flags).image
    np.testing.assert_array_equal(result[-10:], photo[-10:])
    assert (result[-11] != photo[-11]).any()


def test_grey_stays_grey(rrdb, photo):
    grey = cv2.cvtColor(photo[:20, :20, 0], cv2.COLOR_GRAY2RGB)
    assert not np.ptp(Upscaler(str(rrdb[1]), CPU)(grey, (40, 40), 0), axis=-1).any()


def test_a_job_is_redone_when_the_upscaler_s_file_changes(restorer, tiny_weights, tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    statuses = []
    for by in (10, 10, 20):
        settings = Settings(bg_upsampler=brightening(tmp_path / "a.pth", by))
        fresh = type(restorer)(tiny_weights)
        statuses += [restore_folder(fresh, tmp_path / "a.png", tmp_path / "out", settings).outcomes[0].status]
    assert statuses == ["no_faces", "skipped", "no_faces"]


def test_refusals_name_the_file_or_the_extra(tmp_path, monkeypatch, tiny_weights, photo):
    with pytest.raises(CheckpointError, match=r"save it as .*cache.RealESRGAN_x2plus\.pth"):
        Upscaler("realesrgan", CPU)
    with pytest.raises(CheckpointError, match=r"tiny\.safetensors is damaged or is not an upscaler"):
        Upscaler(str(tiny_weights), CPU)
    with pytest.raises(CheckpointError, match="cannot upscale an RGB photo"):
        Upscaler(brightening(tmp_path / "grey.pth", 0, channels=1), CPU)
    with pytest.raises(RestorationError, match="not finite"):
        Upscaler(brightening(tmp_path / "nan.pth", float("nan")), CPU)(photo, (8, 8), 0)
    monkeypatch.setitem(sys.modules, "spandrel", None)
    with pytest.raises(MissingExtraError, match="'upscale' extra"):
        Upscaler("realesrgan", CPU)
