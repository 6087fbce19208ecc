"""The tokenizers of the `tokenizers` library, which the fast ones of transformers hold."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from eqreg import Comparator, Node, Options


class Tokenizers(Comparator):
    """A tokenizer is its ``tokenizer.json``, and the one switch that the file does not keep."""

    def unpack(self, tokenizer: Any, options: Options, /) -> Node:
        # Copying a tokenizer can move a score, a float32 by origin, by one step of a float64.
        parts = json.loads(tokenizer.to_str(), parse_float=lambda text: float(np.float32(text)))
        parts["encode_special_tokens"] = tokenizer.encode_special_tokens
        return Node(parts, attrs=True, exact=list(parts))
