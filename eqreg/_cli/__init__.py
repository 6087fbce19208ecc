"""The ``eqreg`` command."""
