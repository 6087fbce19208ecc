"""The tokenizers of the `tokenizers` library, which the fast ones of transformers hold."""

from __future__ import annotations

import json
from typing import Any

from eqreg import Comparator, Node, Options


class Tokenizers(Comparator):
    """A tokenizer is its ``tokenizer.json``, and the one switch that the file does not keep."""

    def unpack(self, tokenizer: Any, options: Options, /) -> Node:
        parts = json.loads(tokenizer.to_str())
        parts["encode_special_tokens"] = tokenizer.encode_special_tokens
        return Node(parts, attrs=True, exact=list(parts))
