"""Reads files, with the core's loaders and those that plugins supply."""
