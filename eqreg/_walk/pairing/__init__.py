"""The ways to pair the children of two nodes."""
