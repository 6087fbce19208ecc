"""The tokenizers and the configs of transformers. They need no torch."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from eqreg import Comparator, Node, Options

_PROVENANCE = (
    "_commit_hash",
    "_from_model_config",
    "_original_object_hash",
    "transformers_version",
)
_TOKENIZER_CACHES = ("cache", "deprecation_warnings")
_SET_BY_EACH_CALL = ("padding", "truncation")


class Configs(Comparator):
    """A model's config is all its attributes, and a tolerance for the weights reaches none."""

    covers_subclasses = True

    def attributes(self, config: Any, /) -> Mapping[str, object]:
        return _without(vars(config), _declared(config))

    def unpack(self, config: Any, options: Options, /) -> Node:
        settings = {name: getattr(config, name) for name in _declared(config)}
        return Node(settings, attrs=True, exact=list(settings))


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
            # A copy goes through a parser that can move a score, a float32 by origin, by one step.
            parts = json.loads(pipeline.to_str(), parse_float=lambda text: float(np.float32(text)))
            state["_tokenizer"] = _without(parts, _SET_BY_EACH_CALL)
        return _exact(tokenizer, state)


class AddedTokens(Comparator):
    """An added token is its text and its flags."""

    def unpack(self, token: Any, options: Options, /) -> Node:
        return _exact(token, token.__getstate__())


def _declared(config: Any) -> tuple[str, ...]:
    """Name the fields of a config that are set. One that is no dataclass has its attributes."""
    names = [each.name for each in fields(config)] if is_dataclass(config) else vars(config)
    return tuple(name for name in names if hasattr(config, name))


def _without(state: dict[str, object], names: tuple[str, ...]) -> dict[str, object]:
    return {name: item for name, item in state.items() if name not in names}


def _exact(owner: object, settings: dict[str, object]) -> Node:
    return Node(settings, meta={"type": type(owner).__qualname__}, attrs=True, exact=list(settings))
