"""Conversions to RGB at 8 or 16 bits, and the profiles that describe it."""

import struct

import numpy as np

# By their numbers in ITU-T H.273: the red, green and blue of BT.2020 and of Display P3, as x, y and Y.
_WIDE_PRIMARIES = {
    9: (0.708, 0.292, 1, 0.170, 0.797, 1, 0.131, 0.046, 1),
    12: (0.680, 0.320, 1, 0.265, 0.690, 1, 0.150, 0.060, 1),
}
_D65 = 0.3127, 0.3290, 1
HDR_TRANSFERS = 16, 18


def wide_gamut_profile(primaries: int) -> bytes:
    """An ICC profile with sRGB's curve for primaries that HEIC and AVIF give by number. Empty for others."""
    if primaries not in _WIDE_PRIMARIES:
        return b""
    import imagecodecs

    coded = np.linspace(0, 1, 1024)
    linear = np.where(coded <= 0.04045, coded / 12.92, ((coded + 0.055) / 1.055) ** 2.4)
    profile = imagecodecs.cms_profile(
        "rgb",
        whitepoint=_D65,
        primaries=_WIDE_PRIMARIES[primaries],
        transferfunction=np.rint(linear * 65535).astype(np.uint16),
    )
    return _undated(profile)


def adobe_rgb_profile() -> bytes:
    import imagecodecs

    return _undated(imagecodecs.cms_profile("adobergb"))


def _undated(profile: bytes) -> bytes:
    # Its date of creation would make two runs differ.
    return profile[:24] + struct.pack(">6H", 2000, 1, 1, 0, 0, 0) + profile[36:]


def cmyk_to_rgb(inks: np.ndarray, icc: bytes) -> np.ndarray:
    """sRGB through the file's profile, or the plain formula when it has none."""
    if icc[16:20] == b"CMYK":
        import imagecodecs

        srgb = imagecodecs.cms_profile("srgb")
        inks = np.ascontiguousarray(inks)
        return imagecodecs.cms_transform(inks, icc, srgb, colorspace="cmyk", outcolorspace="rgb")
    white = np.iinfo(inks.dtype).max
    paper = (white - inks[..., 3]).astype(np.uint32)
    return np.dstack(
        [(((white - inks[..., n]) * paper + white // 2) // white).astype(inks.dtype) for n in range(3)]
    )


def widened(samples: np.ndarray, bits: int) -> np.ndarray:
    """Samples of any depth, spread over the whole range of their type."""
    white = np.iinfo(samples.dtype).max
    if 2**bits > white:
        return samples
    return np.linspace(0, white, 2**bits).round().astype(samples.dtype)[samples]


def unmultiplied(colour: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    white = np.iinfo(colour.dtype).max
    return (colour * (np.float32(white) / np.maximum(alpha, 1))).round().clip(0, white).astype(colour.dtype)
