"""A snapshot holds what its check compares, and no secret."""

import base64
import collections
import dataclasses
import enum
import itertools
import os
import pathlib
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import eqreg
from tests.release import specimens
from tests.support import findings, seeded, verdict

TOKEN = "made-up-token-0123456789"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("contents") / "value.eqreg"


def holds(path, text):
    with zipfile.ZipFile(path) as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    raw = text.encode()
    spellings = [raw, raw.hex().encode(), text.encode("utf-16-le"), text.encode("utf-32-le")]
    spellings += [base64.b64encode(raw[start:])[:-4] for start in range(3)]
    return any(spelling in content for spelling in spellings)


def saved(path, value, **options):
    eqreg.save(value, path, **options)
    return eqreg.load(path)


@dataclasses.dataclass
class Record:
    a: object
    b: object = dataclasses.field(compare=False)


class Tagged(list):
    pass


def tagged(item, tag):
    made = Tagged([item])
    made.a = tag
    return made


def objects(a, b):
    made = np.empty(2, object)
    made[0], made[1] = a, b
    return made


LEAVES = [
    str,
    str.encode,
    pathlib.PurePosixPath,
    collections.UserString,
    lambda text: {text},
    lambda text: np.array([text]),
    lambda text: np.frombuffer(text.encode(), "u1"),
]
BRANCHES = [
    lambda a, b: [a, b],
    lambda a, b: {"a": a, "b": b},
    lambda a, b: collections.UserDict(a=a, b=b),
    collections.namedtuple("Pair", "a b"),
    Record,
    tagged,
    objects,
]
PLANS = st.recursive(
    st.sampled_from(LEAVES),
    lambda plans: st.tuples(st.sampled_from(BRANCHES), plans, plans),
    max_leaves=6,
)
PATTERNS = st.sampled_from(["a", "b", "**.a", "**.b", "*.a", "[0]", "**[1]", "a.b", "*", "c"])
OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "ignore": PATTERNS,
        "only": PATTERNS,
        "rename": st.sampled_from([{"^a$": "c"}, {"^(a|b)$": r"\1\1"}]),
        "check_private": st.booleans(),
        "at": st.dictionaries(PATTERNS, st.just({"convert": lambda value: 0}), max_size=1),
    },
)


def build(plan, texts):
    if callable(plan):
        return plan(next(texts))
    return plan[0](build(plan[1], texts), build(plan[2], texts))


@seeded
@given(PLANS, OPTIONS)
def test_text_is_in_the_file_exactly_if_it_is_compared(path, plan, options):
    texts = [f"{letter * 6} unique {letter * 6}" for letter in "abcdefghijklmnop"]
    value = build(plan, iter(texts))
    try:
        eqreg.equal(value, build(plan, iter(texts)), **options)
    except eqreg.ComparisonError:
        return
    back = saved(path, value, **options)
    assert verdict(back, value, **options)
    report = str(eqreg.diff(value, None, **options))
    for text in texts[:7]:
        other = build(plan, (each.upper() if each is text else each for each in texts))
        is_compared = not eqreg.equal(value, other, **options)
        assert holds(path, text) == is_compared
        assert is_compared or text not in report
        assert eqreg.equal(back, other, **options) != is_compared


def test_an_ignored_variable_of_the_environment(path, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", TOKEN)
    back = saved(path, {"env": os.environ}, ignore="env.DATABASE_URL")
    assert not holds(path, TOKEN)
    assert verdict(back, {"env": os.environ}, ignore="env.DATABASE_URL")


def test_only_leaves_out_the_names_of_other_keys_and_refuses_a_typo(path):
    assert saved(path, {"a": {"loss": 1, "b": [len]}, "c": {}}, only="**.loss") == {
        "a": {"loss": 1}
    }
    with pytest.raises(eqreg.ComparisonError, match="reaches nothing"):
        eqreg.save({"loss": 2}, path, only="los")
    assert eqreg.load(path) == {"a": {"loss": 1}}


def test_only_cannot_select_a_part_of_an_array(path):
    with pytest.raises(eqreg.ComparisonError, match="leads into a value that is compared whole"):
        eqreg.save({"a": [1], "b": np.ones(2)}, path, only="**[0]")


def test_a_converted_place_is_not_converted_again(path):
    options = {"at": {"n": {"convert": lambda n: n + 1}}}
    back = saved(path, saved(path, {"n": 1}, **options), **options)
    assert verdict(back, {"n": 1}, **options)
    assert findings(back, {"n": 2}, **options) == [("n", "value")]


def test_only_selects_in_what_convert_gives(path):
    value, options = {"a": {"x": 1}, "b": {"x": 2}}, {"only": "*.x", "at": {"b": {"convert": len}}}
    assert verdict(saved(path, value, **options), value, **options)


def test_a_function_that_refills_one_buffer_is_saved_each_time(path):
    buffer = np.zeros(1000)
    options = {"at": {"*": {"convert": lambda n: np.add(0, n, out=buffer)}}}
    assert verdict(saved(path, [1, 2], **options), [1, 2], **options)


@pytest.mark.parametrize("narrowing", [{"only": "**.x"}, {"ignore": ["**.uid", "**.keep"]}])
def test_the_masks_and_keys_that_options_read_are_kept(path, narrowing):
    def run(order, hidden):
        rows = [{"uid": uid, "x": ord(uid)} for uid in order]
        return {"rows": rows, "x": np.array([1, hidden]), "keep": np.array([True, False])}

    options = {"at": {"rows": {"align_by": "uid"}, "x": {"where": "keep"}}, **narrowing}
    assert verdict(saved(path, run("ab", 2), **options), run("ba", 3), **options)


def test_unordered_rows_of_which_only_a_part_is_saved(path):
    rows, options = [{"x": 1, "y": "a"}, {"x": 2, "y": "b"}], {"only": "**.x", "unordered": True}
    assert verdict(saved(path, rows, **options), rows[::-1], **options)


@pytest.mark.parametrize(
    "options", [{"ignore": "run.note"}, {"ignore": "run[*].note"}, {"only": "run[*].step"}], ids=str
)
def test_patterns_reach_a_payload_that_all_rows_share(path, options):
    tensordict = pytest.importorskip("tensordict")

    def batch(step, note):
        payload = tensordict.NonTensorData({"step": step, "note": note}, batch_size=[10**7])
        return tensordict.TensorDict({"run": payload}, [10**7])

    back = saved(path, batch(1, TOKEN), **options)
    assert not holds(path, TOKEN)
    assert verdict(back, batch(1, "other"), **options)
    assert not verdict(back, batch(2, TOKEN), **options)


@dataclasses.dataclass
class Client:
    login: object = dataclasses.field(repr=False)


FORMS = [str, str.encode, collections.UserString, ValueError]
FORMS += [lambda text: [(text,)], lambda text: {text, "a"}, lambda text: {"value": text}]


@pytest.mark.parametrize(("holder", "form"), [*itertools.product([Client, "api_key"], FORMS)])
def test_a_secret_is_compared_by_its_digest(path, holder, form):
    value, other = (
        Client(form(text)) if holder is Client else {holder: form(text)}
        for text in (TOKEN, TOKEN.upper())
    )
    for back in (saved(path, value), saved(path, eqreg.load(path))):
        assert not holds(path, TOKEN)
        assert (verdict(back, value), verdict(back, other)) == (True, False)
        assert eqreg.fingerprint(back) == eqreg.fingerprint(value)


ARRAYS = {
    "of text": lambda text: np.array([[text, "a"]]),
    "of bytes": lambda text: np.array([text.encode()]),
    "of no axis": np.array,
    "of records": lambda text: np.array([(1, text)], "i4,U30"),
}


@pytest.mark.parametrize("make", ARRAYS.values(), ids=ARRAYS)
@pytest.mark.parametrize("hold", [Client, lambda array: {"api_key": array}])
def test_an_array_of_secret_text_is_kept_as_digests(path, hold, make):
    value, other = (hold(make(text)) for text in (TOKEN, TOKEN.upper()))
    for back in (saved(path, value), saved(path, eqreg.load(path))):
        assert not holds(path, TOKEN)
        assert (verdict(back, value), verdict(back, other)) == (True, False)
        assert eqreg.fingerprint(back) == eqreg.fingerprint(value)


def test_other_text_under_a_secret_name_stays_an_array(path):
    assert saved(path, {"eos_token": np.array(["</s>"])})["eos_token"].tolist() == ["</s>"]


def test_secret_text_that_no_digest_can_replace_is_refused(path):
    pd = pytest.importorskip("pandas")
    for column in (np.ma.array([TOKEN, ""], mask=[0, 1]), pd.Series([TOKEN], dtype="category")):
        with pytest.raises(eqreg.ComparisonError, match="cannot be kept as a digest"):
            eqreg.save({"api_key": column}, path)


def test_a_field_stays_secret_when_its_record_is_converted(path):
    back = saved(path, Client(TOKEN), convert=dataclasses.asdict)
    assert not holds(path, TOKEN)
    assert verdict(back, Client(TOKEN), convert=dataclasses.asdict)


@pytest.mark.parametrize("pairing", [{"align_by": "uid"}, {"unordered": True}], ids=str)
def test_rows_pair_by_secret_text(path, pairing):
    rows, options = [{"uid": uid} for uid in "ab"], {"at": {"login": pairing}}
    assert verdict(saved(path, Client(rows), **options), Client(rows[::-1]), **options)


def test_the_text_of_a_rollout_is_no_secret(path):
    plugin = pytest.importorskip("eqreg_gymnasium")
    plugin.Rollout("go", [("left", 0, False, False, {})], options={"map": "a"}).save(path)
    back = plugin.Rollout.load(path)
    assert (back[0].observation, back.options) == ("left", {"map": "a"})


@pytest.mark.parametrize(("old", "new"), [(0, 1), ((1, 2), (2, 1)), (None, 0), (0, [0])])
def test_an_enum_whose_value_changed_differs(path, old, new):
    before, again, after = (enum.Enum("Action", {"LEFT": value}).LEFT for value in (old, old, new))
    back = saved(path, before)
    assert (verdict(back, again), verdict(back, after)) == (True, False)


def test_an_enum_with_an_opaque_value_goes_by_its_name(path):
    member = enum.Enum("Mark", {"A": object()}).A
    assert verdict(saved(path, member), member)
    assert not holds(path, " at 0x7f")


def test_a_label_survives_a_move_within_its_package(path):
    def plain(module):
        return type("Plain", (), {"__module__": module, "__init__": specimens.Plain.__init__})(1)

    assert verdict(saved(path, plain("tests.old.place")), specimens.Plain(1))
    assert not verdict(saved(path, plain("elsewhere.specimens")), specimens.Plain(1))


def test_the_missing_time_of_pandas_2_meets_that_of_pandas_3(path, monkeypatch):
    pd = pytest.importorskip("pandas")
    with monkeypatch.context() as patch:
        patch.delitem(vars(pd.NaT), "__module__", raising=False)
        back = saved(path, pd.NaT)
    assert verdict(back, pd.NaT)


def test_two_classes_of_one_name_that_both_exist_stay_apart(path):
    assert not verdict(saved(path, specimens.Tagged([1])), Tagged([1]))
