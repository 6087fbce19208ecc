"""Saves values to ``.eqreg`` files, and reads them back. docs/snapshots.md has the format."""
