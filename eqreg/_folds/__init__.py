"""The traversal of one value: flattening, outlines, fingerprints and checksums."""
