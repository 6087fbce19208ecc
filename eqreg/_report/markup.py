"""Builds pages from elements, so that users' text can only ever be text, and images as PNG."""

from __future__ import annotations

import base64
import struct
import zlib
from xml.etree.ElementTree import Element

_PALETTED, _RGB = 3, 2


def tag(name: str, /, *content: str | Element, **attributes: object) -> Element:
    """Make an element that holds text or else elements. ``class_`` gives ``class``."""
    named = {key.rstrip("_").replace("_", "-"): str(value) for key, value in attributes.items()}
    element = Element(name, named)
    element.text = "".join(part for part in content if isinstance(part, str))
    element.extend([part for part in content if not isinstance(part, str)])
    return element


def png_address(pixels: bytes, width: int, height: int, palette: bytes = b"") -> str:
    """Give a ``data:`` address for rows of RGB pixels, or of indices into an RGB palette."""
    stride = len(pixels) // height
    rows = b"".join(b"\0" + pixels[at : at + stride] for at in range(0, len(pixels), stride))
    chunks = [
        b"IHDR" + struct.pack(">IIBB3x", width, height, 8, _PALETTED if palette else _RGB),
        *([b"PLTE" + palette] if palette else []),
        b"IDAT" + zlib.compress(rows),
        b"IEND",
    ]
    file = b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )
    return f"data:image/png;base64,{base64.b64encode(file).decode()}"
