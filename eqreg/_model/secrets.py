"""Secret text, which is compared but never shown or stored.

Text is secret in a field that its class hides from ``repr``, or if it looks like a credential.
`View.hidden` names a value's hidden fields, `Scope.below` marks what lies under them, and
`is_secret` judges one text. A snapshot keeps a `Secret` in its place.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from eqreg._model.digests import digest_of_leaf

HIDDEN = "<secret>"

_NAME = r"(?:token|secret|password|api[\W_]?key)"
_SHORTEST = 16
_CREDENTIAL = rf"(?=[\w+/=.-]*\d)[\w+/=.-]{{{_SHORTEST},}}"
_IS_NAME = re.compile(rf"{_NAME}\Z", re.IGNORECASE).search
_IS_CREDENTIAL = re.compile(_CREDENTIAL, re.ASCII).fullmatch
_ASSIGNMENT = re.compile(rf"""({_NAME}['"]?\s*[=:]\s*b?['"]?){_CREDENTIAL}""", re.I | re.ASCII)


def is_secret(value: object, keys: Iterable[Hashable], *, in_hidden_field: bool) -> bool:
    """Tell whether a value at this path is secret. A credential's name may be any of the keys."""
    if not isinstance(value, (str, bytes, bytearray)):
        return isinstance(value, Secret)
    if in_hidden_field:
        return True
    is_named = len(value) >= _SHORTEST and any(map(names_a_secret, keys))
    return is_named and bool(_IS_CREDENTIAL(_as_text(value)))


def names_a_secret(key: Hashable) -> bool:
    """Tell a key such as ``hub_token``, under which a credential is secret."""
    return isinstance(key, (str, bytes)) and bool(_IS_NAME(_as_text(key)))


def without_credentials(shown: str) -> str:
    """Hide the credentials that a ``repr`` gives beside their names."""
    return _ASSIGNMENT.sub(rf"\1{HIDDEN}", shown)


def _as_text(text: str | bytes | bytearray) -> str:
    return text if isinstance(text, str) else text.decode("latin-1")


@dataclass(frozen=True, repr=False)
class Secret:
    """Takes the place of secret text, which it equals and whose fingerprint it has.

    Attributes:
        digest: That fingerprint.
        label: The labels of the text's class and of those that it stood in for.
    """

    digest: bytes
    label: str = "str"

    @staticmethod
    def of(text: str | bytes | bytearray | Secret, label: str = "") -> Secret:
        """Give what a snapshot keeps of a text."""
        if isinstance(text, Secret):
            return text
        if isinstance(text, str):
            content = str.encode(text, errors="surrogatepass")
            return Secret(digest_of_leaf(content, label or "str"), label or "str")
        return SecretBytes(digest_of_leaf(bytes(text), label or "bytes"), label or "bytes")

    def stands_for(self, text: str | bytes | bytearray | Secret) -> bool:
        """Tell whether this was made of an equal text."""
        return Secret.of(text, self.label) == self

    def __repr__(self) -> str:
        return HIDDEN


class SecretBytes(Secret):
    """A `Secret` that meets bytes."""
