"""The last step of every fingerprint, as docs/formats.md specifies it."""

from __future__ import annotations

from xxhash import xxh3_128_digest

EMPTY = xxh3_128_digest(b"")


def seal(body: bytes, label: str, extras: bytes = EMPTY) -> bytes:
    """Give the digest of a value from its parts."""
    return xxh3_128_digest(body + extras + label.encode())


def digest_of_leaf(content: bytes, label: str, extras: bytes = EMPTY) -> bytes:
    """Give the digest of a leaf from its canonical form."""
    return seal(b"L" + xxh3_128_digest(content), label, extras)
