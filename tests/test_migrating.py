"""Each recipe of docs/migrating.md agrees with the helper that it replaces.

And eqreg's defaults are never laxer than a library's strict helper, but for the stated exceptions.
"""

import itertools
import re
from collections import OrderedDict
from functools import partial

import numpy as np
import pytest

import eqreg
from tests.support import ROOT

PAGE = (ROOT / "docs/migrating.md").read_text()
NAN = float("nan")


def passes(check, a, b):
    try:
        return check(a, b) is not False
    except (AssertionError, TypeError, ValueError, eqreg.ComparisonError):
        return False


def recipe(row, **names):
    """Make the assertion with the options that the page gives in this row."""
    cell = re.search(rf"^\| {re.escape(row)} \| (.*?) \|$", PAGE, re.MULTILINE)[1]
    options = {} if cell == "nothing" else eval(f"dict({cell.strip('`')})", names)
    return partial(eqreg.assert_equal, **options)


def assert_agree(helper, ours, values):
    pairs = list(itertools.combinations(values, 2))
    expected = {pair: passes(helper, *map(values.get, pair)) for pair in pairs}
    assert {pair: passes(ours, *map(values.get, pair)) for pair in pairs} == expected
    assert {*expected.values()} == {True, False}


def laxer(helper, values):
    """Name the pairs that only eqreg takes for equal."""
    return {
        (x, y)
        for (x, a), (y, b) in itertools.combinations(values.items(), 2)
        if passes(eqreg.equal, a, b) and not passes(helper, a, b)
    }


def arrays(make):
    def of(*values, dtype="f4"):
        return make(np.array(values, dtype))

    return {
        "plain": of(1, 2),
        "twin": of(1, 2),
        "one step": of(1, 2 + 2**-22),
        "near": of(1, 2.001),
        "far": of(1, 3),
        "longer": of(1, 2, 3),
    }


def frames(pd):
    plain = pd.DataFrame({"x": [0.5, 1.5, NAN], "k": ["a", "b", "c"]})
    return {
        "plain": plain,
        "twin": plain.copy(),
        "noisy": plain.assign(x=plain.x + 1e-9),
        "changed": plain.assign(x=plain.x + 1),
        "narrow": plain.astype({"x": "f4"}),
        "columns reversed": plain[["k", "x"]],
        "rows reversed": plain.iloc[[2, 1, 0]],
        "labels swapped": plain.iloc[[2, 1, 0]].reset_index(drop=True),
        "labelled": plain.set_axis(["p", "q", "r"]),
        "labelled, reversed": plain.set_axis(["p", "q", "r"]).iloc[::-1],
        "dated": plain.set_axis(pd.date_range("2020", periods=3)),
        "dated, shuffled": plain.set_axis(pd.date_range("2020", periods=3)).iloc[[1, 0, 2]],
    }


def test_the_recipes_for_pandas():
    pd = pytest.importorskip("pandas")
    close = pd.testing.assert_frame_equal
    exact = partial(close, check_exact=True)
    for row, helper in {
        "`assert_frame_equal`": close,
        "with `check_exact=True`": exact,
        "with `check_like=True` too": partial(exact, check_like=True),
        "after `reset_index(drop=True)` too": lambda *pair: exact(
            *(each.reset_index(drop=True) for each in pair)
        ),
    }.items():
        assert_agree(helper, recipe(row, pd=pd), frames(pd))

    ends = {"plain": 0.3, "rounded": 0.1 + 0.2, "far": 0.4}
    by_rate = {name: pd.DataFrame({"x": [1, 2]}, [0.1, end]) for name, end in ends.items()}
    at = eval(re.search(r"add `at=(.*?)`", PAGE)[1])
    assert_agree(close, partial(recipe("`assert_frame_equal`"), at=at), by_rate)


def test_the_recipes_for_chex():
    chex = pytest.importorskip("chex")
    jnp = pytest.importorskip("jax.numpy")
    trees = arrays(lambda values: {"w": jnp.asarray(values)})
    for row, helper in {
        "`assert_trees_all_equal(strict=True)`": partial(chex.assert_trees_all_equal, strict=True),
        "`assert_trees_all_close`": chex.assert_trees_all_close,
        "`assert_trees_all_close_ulp(maxulp=4)`": partial(
            chex.assert_trees_all_close_ulp, maxulp=4
        ),
    }.items():
        assert_agree(helper, recipe(row), trees)


def test_the_recipes_for_numpy():
    values = arrays(np.asarray) | {"nan": np.array([1, NAN], "f4"), "nan too": np.float32([1, NAN])}
    assert_agree(np.testing.assert_array_equal, eqreg.assert_equal, values)
    assert_agree(np.testing.assert_equal, eqreg.assert_equal, values)
    doubles = {gap: np.array([1.0, 2 + gap]) for gap in (0, 1e-8, 1e-6)}
    assert_agree(np.testing.assert_allclose, partial(eqreg.assert_equal, rtol=1e-7), doubles)


def test_the_recipe_for_torch():
    torch = pytest.importorskip("torch")
    assert_agree(torch.testing.assert_close, eqreg.assert_close, arrays(torch.from_numpy))


def test_the_recipe_for_gymnasium():
    checker = pytest.importorskip("gymnasium.utils.env_checker")
    exact = partial(checker.data_equivalence, exact=True)
    values = arrays(lambda values: {"obs": (values, 1)})
    assert_agree(lambda a, b: bool(exact(a, b)), eqreg.equal, values)
    assert eqreg.equal({"a": 1}, OrderedDict(a=1))


def test_the_recipe_for_dm_tree():
    tree = pytest.importorskip("tree")
    nest = {"b": [1, (2, {"c": 3})], "a": 4}
    ours = [(tuple(path), leaf) for path, leaf in eqreg.flatten_with_path(nest)]
    assert ours == tree.flatten_with_path(nest)


def test_the_recipe_for_rllib():
    utilities = pytest.importorskip("ray.rllib.utils.test_utils", exc_type=ImportError)
    options = eval(f"dict({re.search(r'Give `(atol.*?)`', PAGE)[1]})")
    values = arrays(lambda values: {"w": values}) | {"wide": {"w": np.array([1.0, 2.0])}}
    check = partial(utilities.check, decimals=5)
    assert_agree(check, partial(eqreg.assert_equal, **options), values)


def test_no_laxer_than_pandas():
    pd = pytest.importorskip("pandas")
    plain, days = pd.Series([1, 2]), pd.date_range("2020", periods=2)
    dtypes = ["i4", "f8", "Int64", "Float64", "int64[pyarrow]", object, "category", "Sparse[int]"]
    series = {
        "plain": plain,
        "named": plain.rename("x"),
        "unique": plain.set_flags(allows_duplicate_labels=False),
        **{str(dtype): plain.astype(dtype) for dtype in dtypes},
        "ordered": plain.astype(pd.CategoricalDtype([1, 2], ordered=True)),
        "unused category": plain.astype(pd.CategoricalDtype([1, 2, 3])),
        "categories reversed": plain.astype(pd.CategoricalDtype([2, 1])),
        "python text": plain.astype("string[python]"),
        "arrow text": plain.astype("string[pyarrow]"),
        **{repr(null): pd.Series([1, null], dtype=object) for null in (None, NAN, pd.NA, pd.NaT)},
        "times": pd.Series(days),
        "seconds": pd.Series(days.as_unit("s")),
        "aware": pd.Series(days.tz_localize("UTC")),
        "elsewhere": pd.Series(days.tz_localize("UTC").tz_convert("Asia/Tokyo")),
    }
    indexes = {
        "listed": pd.Index([0, 1]),
        "narrow": pd.Index([0, 1], "i4"),
        "floats": pd.Index([0.0, 1.0]),
        "objects": pd.Index([0, 1], object),
        "named": pd.Index([0, 1], name="step"),
        "daily": days,
        "no frequency": pd.DatetimeIndex(days.values),
        "periods": days.to_period(),
        "categories": pd.CategoricalIndex([0, 1]),
        "levels": pd.MultiIndex.from_arrays([[0, 1]]),
        "left": pd.interval_range(0, 2, closed="left"),
        "right": pd.interval_range(0, 2),
    }
    series |= {f"index {name}": plain.set_axis(index) for name, index in indexes.items()}
    storage = {("category", "categories reversed"), ("python text", "arrow text")}
    assert laxer(partial(pd.testing.assert_series_equal, check_exact=True), series) <= storage

    exact = partial(pd.testing.assert_frame_equal, check_exact=True)
    assert laxer(exact, {name: each.to_frame() for name, each in series.items()}) <= storage
    assert {y for _, y in laxer(exact, frames(pd))} == {"columns reversed"}
    # The dtype of the columns' labels is storage.
    by_column = {name: pd.DataFrame([[1, 2]], columns=index) for name, index in indexes.items()}
    retyped = {"listed", "narrow", "objects", "categories"}
    assert {name for pair in laxer(exact, by_column) for name in pair} <= retyped


def test_no_laxer_than_polars():
    pl = pytest.importorskip("polars")
    testing = pytest.importorskip("polars.testing")
    numbers, words = pl.Series("x", [1, 2]), pl.Series("x", ["a", "b"])
    times = [pl.Date, pl.Time, pl.Duration("ns"), pl.Datetime("ns"), pl.Datetime("ns", "UTC")]
    kinds = [pl.String, pl.Binary, pl.Categorical, pl.Enum(["a", "b"]), pl.Enum(["b", "a"])]
    series = [
        numbers.alias("y"),
        *map(numbers.cast, [pl.Int64, pl.UInt64, pl.Float32, pl.Float64, pl.Decimal(9, 2), *times]),
        *map(words.cast, kinds),
        *(pl.Series("x", [1.0, gap]) for gap in (None, NAN, 0.0)),
        *(pl.Series("x", [[1], rest]) for rest in ([], None, [None], [2])),
        pl.Series("x", [[1], [2]], pl.Array(pl.Int64, 1)),
        *(pl.Series("x", [{"a": 1}, rest]) for rest in (None, {"a": None})),
    ]
    values = dict(enumerate(series))
    assert laxer(partial(testing.assert_series_equal, check_exact=True), values) == set()
    tables = {number: each.to_frame() for number, each in values.items()}
    assert laxer(partial(testing.assert_frame_equal, check_exact=True), tables) == set()


def test_no_laxer_than_xarray():
    xr = pytest.importorskip("xarray")
    plain = xr.DataArray(np.eye(2), {"x": [0, 1]}, ("x", "y"), "v")
    values = {
        "plain": plain,
        "renamed": plain.rename("w"),
        "transposed": plain.T,
        "noted": plain.assign_attrs(unit="m"),
        "coordinate noted": plain.assign_coords(x=plain.x.assign_attrs(unit="m")),
        "moved": plain.assign_coords(x=[0, 2]),
        "scalar coordinate": plain.assign_coords(t=0),
        "no coordinate": plain.drop_vars("x"),
        "no index": plain.drop_indexes("x"),
        "holes": plain.where(plain > 0),
    }
    storage = {("plain", "no index")}
    assert laxer(xr.testing.assert_identical, values) <= storage
    datasets = {name: each.to_dataset() for name, each in values.items()}
    datasets["variable"] = plain.assign_coords(t=0).to_dataset().reset_coords("t")
    assert laxer(xr.testing.assert_identical, datasets) <= storage


def test_no_laxer_than_torch():
    torch = pytest.importorskip("torch")
    plain = torch.eye(2)
    dtypes = [torch.float64, torch.bfloat16, torch.int32, torch.bool, torch.complex64]
    values = {
        "plain": plain,
        "flat": plain.flatten(),
        "one more axis": plain[None],
        "one step": torch.nextafter(plain, plain + 1),
        **{str(dtype): plain.to(dtype) for dtype in dtypes},
        "imaginary": plain * 1j,
        "conjugate": (plain * 1j).conj(),
        "coo": plain.to_sparse(),
        "csr": plain.to_sparse_csr(),
        "csc": plain.to_sparse_csc(),
        "mkldnn": plain.to_mkldnn(),
        "meta": plain.to("meta"),
        "quantized": torch.quantize_per_tensor(plain, 0.5, 0, torch.qint8),
        "list": plain.tolist(),
        "numpy": plain.numpy(),
    }
    assert laxer(partial(torch.testing.assert_close, rtol=0, atol=0), values) <= {
        ("plain", "mkldnn")
    }


def test_the_recipes_for_verl():
    verl = pytest.importorskip("verl.utils.tensordict_utils", exc_type=ImportError)
    import torch
    from verl.protocol import union_numpy_dict

    from eqreg_tensordict import chunk, concat, union
    from eqreg_torch import concat_nested

    def batch(last):
        rows = [torch.arange(n) for n in (1, 2, 3, last)]
        ids = torch.nested.nested_tensor(rows, layout=torch.jagged)
        return verl.get_tensordict({"ids": ids, "x": torch.arange(4) * last}, {"step": 1})

    def scores(**entries):
        return verl.get_tensordict({name: torch.full((4,), x) for name, x in entries.items()})

    a, pieces = batch(4), chunk(batch(4), 2)
    eqreg.assert_equal(pieces, list(verl.chunk_tensordict(a, 2)))
    eqreg.assert_equal(concat(pieces), verl.concat_tensordict(chunk(a, 2)))
    rows = [piece["ids"] for piece in chunk(a, 2)]
    eqreg.assert_equal(concat_nested(rows), verl.concat_nested_tensors(rows))
    assert_agree(verl.assert_tensordict_eq, eqreg.assert_equal, {1: a, 2: batch(4), 3: batch(5)})

    merged = union(scores(x=1), scores(x=1, y=2))
    eqreg.assert_equal(merged, verl.union_tensor_dict(scores(x=1), scores(x=1, y=2)))
    batches = {1: scores(x=1), 2: scores(x=1), 3: scores(x=2)}
    assert_agree(verl.union_tensor_dict, union, batches)
    assert_agree(union_numpy_dict, eqreg.union, arrays(lambda values: {"x": values}))


def test_the_recipe_for_joining_episodes():
    module = pytest.importorskip("ray.rllib.env.single_agent_episode", exc_type=ImportError)
    from eqreg_ray import concat_episodes

    first = module.SingleAgentEpisode()
    first.add_env_reset(np.zeros(2))
    first.add_env_step(np.ones(2), action=0, reward=1.0)
    second = first.cut()
    second.add_env_step(np.full(2, 2.0), action=1, reward=0.5, terminated=True)
    whole = concat_episodes(first, second)
    first.concat_episode(second)
    eqreg.assert_equal(whole, first)
