"""Comparators for the standard library, for unregistered objects and for arrays."""
