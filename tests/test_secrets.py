"""A report shows neither secret text nor what its check did not compare."""

import argparse
import dataclasses
import functools
from collections import namedtuple

import attrs
import numpy as np
import pydantic
import pytest
from pydantic import v1

import eqreg
from eqreg._model.secrets import Secret
from tests.support import verdict

TOKEN = "made-up-0123456789-abcdef"


@dataclasses.dataclass
class Client:
    auth: object = dataclasses.field(repr=False)


@attrs.define
class Session:
    auth: object = attrs.field(repr=False)


class Settings(pydantic.BaseModel):
    auth: object = pydantic.Field(exclude=True)


class OldSettings(v1.BaseModel):
    auth: object = v1.Field(repr=False)


class Shown:
    def __init__(self, **attributes):
        vars(self).update(attributes)

    def __repr__(self):
        return f"Shown({vars(self)})"


class Terse(Shown):
    def __repr__(self):
        return f"Terse{tuple(vars(self).values())}"


Login = namedtuple("Login", "user password")

HOLDERS = {
    "a dataclass field": Client,
    "an attrs field": Session,
    "a pydantic field": lambda x: Settings(auth=x),
    "one of pydantic 1": lambda x: OldSettings(auth=x),
    "a dict in a field": lambda x: Client({"Authorization": x}),
    "a set in a field": lambda x: Client({x}),
    "bytes in a field": lambda x: Client(x and x.encode()),
    "an object in a field": lambda x: Client(x and Shown(note=x)),
    "an array in a field": lambda x: Client(x and np.array([x])),
    "a name in capitals": lambda x: {"HF_TOKEN": x},
    "a name in camel case": lambda x: {"hub": {"apiKey": x}},
    "a list under a name": lambda x: {"client-secret": [x]},
    "a column": lambda x: {"api_key": x and np.array([x])},
    "a namedtuple": lambda x: Login("me", x),
    "a namespace": lambda x: argparse.Namespace(token=x),
    "a partial": lambda x: functools.partial(print, token=x),
    "a repr": lambda x: Shown(token=x),
    "a repr without names": lambda x: Terse(token=x),
    "a record under a name": lambda x: {"api_key": {"value": x}},
    "an array of no axis": lambda x: {"api_key": x and np.array(x)},
    "the arguments of an error": lambda x: {"api_key": x and ValueError(x)},
    "the items of a dict": lambda x: {"token": x}.items(),
}


def everything_shown(a, b, **options):
    found = eqreg.diff(a, b, **options)
    assert found
    return f"{found} {found!r} {found.to_json()} {eqreg.stats(a, b, **options).to_html()}"


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_secret_text_is_compared_and_never_shown(hold):
    value = hold(TOKEN)
    assert verdict(value, hold(TOKEN))
    for other in (hold(TOKEN + "0"), hold(None), None):
        assert "0123456789" not in everything_shown([value], [other])
        assert "0123456789" not in everything_shown(other, value, check_private=True)
    assert "0123456789" not in everything_shown({"k": value}, {})


@pytest.mark.parametrize(
    ("name", "text"),
    [("eos_token", "<|endoftext|>"), ("token", "sixteen_or_more_letters"), ("tokens", TOKEN)],
)
def test_other_text_is_shown(name, text):
    assert text in everything_shown({name: text}, {name: ""})


def test_numbers_in_a_hidden_field_are_shown():
    assert "0.25" in everything_shown(Client(np.array([0.25])), Client(np.array([0.5])))


@pytest.mark.parametrize(
    "options",
    [{"ignore": "**.note"}, {"only": "**.seed"}, {"at": {"**.note": {"convert": len}}}],
    ids=["ignore", "only", "convert"],
)
@pytest.mark.parametrize(
    "make", [dict, Shown, argparse.Namespace, functools.partial(functools.partial, print)]
)
def test_a_preview_leaves_out_what_is_not_compared(make, options):
    assert "private" not in everything_shown({"hub": [make(note="private", seed=1)]}, {}, **options)


@pytest.mark.parametrize(("library", "maker"), [("pyarrow", "table"), ("polars", "DataFrame")])
def test_a_preview_shows_no_cell_of_a_table(library, maker):
    table = getattr(pytest.importorskip(library), maker)({"note": ["private"]})
    assert "private" not in everything_shown({"rows": table}, {}, ignore="**.note")


@pytest.mark.parametrize("text", [TOKEN, TOKEN.encode(), "\ud800"])
def test_a_digest_stands_for_its_text(text):
    kept = {"k": Secret.of(text)}
    assert verdict(kept, {"k": text})
    assert not verdict(kept, {"k": text + text})
    assert eqreg.fingerprint(kept) == eqreg.fingerprint({"k": text})
    assert eqreg.checksums(kept) == eqreg.checksums({"k": text})
    assert "0123456789" not in everything_shown(kept, {"k": text + text})


def test_a_secret_stays_one_when_it_is_renamed_or_converted():
    @dataclasses.dataclass
    class Login:
        word: str = dataclasses.field(repr=False)

    renamed = eqreg.diff({"token": TOKEN}, {"token": TOKEN + "x"}, rename={"token": "t"})
    converted = eqreg.diff(Login(TOKEN), Login(TOKEN + "x"), convert=dataclasses.asdict)
    for found in (renamed, converted):
        assert found
        assert TOKEN not in found.to_json()


def test_a_dtype_does_not_list_secret_categories():
    pd = pytest.importorskip("pandas")
    a, b = ({"api_key": pd.Series([text], dtype="category")} for text in (TOKEN, TOKEN + "x"))
    assert not verdict(a, b)
    assert TOKEN not in eqreg.diff(a, b).to_json()


def test_what_would_be_converted_is_not_shown_where_one_side_lacks_it():
    found = eqreg.diff({"note": "private"}, {}, at={"note": {"convert": len}})
    assert found
    assert "private" not in found.to_json()


def test_a_field_stays_secret_when_it_is_paired_by_position():
    named, plain = namedtuple("Login", "user api_token")("a", TOKEN), ("a", TOKEN + "x")
    for pair in ((named, plain), (plain, named)):
        found = eqreg.diff(*pair, check_types=False)
        assert found
        assert TOKEN not in found.to_json()
