"""Finds the module that makes two models differ."""

from eqreg_torch._layers.api import diff_layers, trace
from eqreg_torch._layers.report import LayerDiff

__all__ = ["LayerDiff", "diff_layers", "trace"]
