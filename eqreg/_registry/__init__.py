"""Decides which comparator reads which class."""
