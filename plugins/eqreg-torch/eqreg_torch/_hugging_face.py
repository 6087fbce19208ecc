"""The tokenizers and the generation settings of transformers. They need no torch."""

from __future__ import annotations

import json
from typing import Any

from eqreg import Comparator, Node, Options

_PROVENANCE = (
    "_commit_hash",
    "_from_model_config",
    "_original_object_hash",
    "transformers_version",
)
_TOKENIZER_CACHES = ("cache", "deprecation_warnings")
_SET_BY_EACH_CALL = ("padding", "truncation")


class GenerationConfigs(Comparator):
    """A generation config is what its own ``==`` compares: all but where it came from."""

    covers_subclasses = True

    def unpack(self, config: Any, options: Options, /) -> Node:
        return _exact(config, _without(vars(config), _PROVENANCE))


class Tokenizers(Comparator):
    """A tokenizer of transformers is its settings and its pipeline, whatever it last encoded."""

    covers_subclasses = True

    def unpack(self, tokenizer: Any, options: Options, /) -> Node:
        state = _without(vars(tokenizer), _TOKENIZER_CACHES)
        if hasattr(pipeline := state.get("_tokenizer"), "to_str"):
            state["_tokenizer"] = _without(json.loads(pipeline.to_str()), _SET_BY_EACH_CALL)
        return _exact(tokenizer, state)


class AddedTokens(Comparator):
    """An added token is its text and its flags."""

    def unpack(self, token: Any, options: Options, /) -> Node:
        return _exact(token, token.__getstate__())


def _without(state: dict[str, object], names: tuple[str, ...]) -> dict[str, object]:
    return {name: item for name, item in state.items() if name not in names}


def _exact(owner: object, settings: dict[str, object]) -> Node:
    return Node(settings, meta={"type": type(owner).__qualname__}, attrs=True, exact=list(settings))
