"""The options that change what is paired with what. Each is a transform that the walk applies."""

from eqreg._pairing.keys import Convert, Only, Rename
from eqreg._pairing.masks import Masks
from eqreg._pairing.reorder import Reorder
from eqreg._pairing.rows import Gather

TRANSFORMS = (Convert(), Reorder(), Gather(), Masks(), Rename(), Only())
"""In the order in which they act on one place."""
