"""Saves values to ``.eqreg`` files, and reads them back. docs/formats.md has the format."""
