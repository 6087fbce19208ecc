"""`match` on conversions of plain arrays, whose recipes are known."""

import json
import pickle
import threading

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import eqreg
from tests.support import MIB, peak_bytes, seeded

BF16 = ml_dtypes.bfloat16
cat, stack = np.concatenate, np.stack


def weights(seed=0, dtype=np.float32, **shapes):
    rng = np.random.default_rng(seed)
    return {name: (rng.normal(size=shape) / 50).astype(dtype) for name, shape in shapes.items()}


def grouped(*parts, groups):
    joined = cat([part.reshape(groups, -1, *part.shape[1:]) for part in parts], axis=1)
    return joined.reshape(-1, *parts[0].shape[1:])


def halves(x, heads):
    return x.reshape(heads, -1, 2, *x.shape[1:]).swapaxes(1, 2).reshape(x.shape)


def pairs(x, heads):
    return x.reshape(heads, 2, -1, *x.shape[1:]).swapaxes(1, 2).reshape(x.shape)


def names(paths):
    return [".".join(map(str, path)) for path in paths]


QKV = {"q": (48, 20), "k": (24, 20), "v": (24, 20)}
BIASES = {"q": (192,), "k": (96,), "v": (96,)}
EXPERTS = {f"{kind}_{n}": (12, 20) for n in range(3) for kind in ("gate", "up")}
W = {"w": (32, 20)}
CONV = {"w": (16, 8, 3, 3)}

RECIPES = [
    ("w", W, lambda w: w),
    ("w.T", W, lambda w: w.T),
    ("w.T", {"w": (20, 20)}, lambda w: w.T),
    ("w.reshape(20, 32)", W, lambda w: w.reshape(20, 32)),
    ("w.T.reshape(20, 4, 8)", W, lambda w: w.T.reshape(20, 4, 8)),
    ("w.T.reshape(640)", W, lambda w: w.T.reshape(-1)),
    ("w.transpose(2, 3, 1, 0)", CONV, lambda w: w.transpose(2, 3, 1, 0)),
    ("w.transpose(3, 2, 1, 0)", CONV, lambda w: w.T),
    ("w.transpose(2, 3, 1, 0)", {"w": (16, 8, 1, 1)}, lambda w: w.transpose(2, 3, 1, 0)),
    (
        "w.flip(2, 3).transpose(2, 3, 0, 1)",
        CONV,
        lambda w: w[..., ::-1, ::-1].transpose(2, 3, 0, 1),
    ),
    (
        "w.reshape(10, 8, 9).transpose(2, 1, 0).reshape(72, 10)",
        {"w": (10, 72)},
        lambda w: w.reshape(10, 8, 3, 3).transpose(2, 3, 1, 0).reshape(72, 10),
    ),
    ("cat(q, k, v)", QKV, lambda q, k, v: cat([q, k, v])),
    ("cat(q, v, k)", BIASES, lambda q, k, v: cat([q, v, k])),
    ("cat(q.T, k.T, v.T, axis=1)", QKV, lambda q, k, v: cat([q, k, v]).T),
    ("interleave(q, k, v, groups=3)", QKV, lambda q, k, v: grouped(q, k, v, groups=3)),
    ("interleave(q, k, v, groups=3)", BIASES, lambda q, k, v: grouped(q, k, v, groups=3)),
    ("interleave(a, b, groups=64)", {"a": 64, "b": 64}, lambda a, b: grouped(a, b, groups=64)),
    (
        "interleave(rotary_halves(q, heads=6), rotary_halves(k, heads=3), v, groups=3)",
        QKV,
        lambda q, k, v: grouped(halves(q, 6), halves(k, 3), v, groups=3),
    ),
    ("rotary_pairs(w, heads=4)", W, lambda w: pairs(w, 4)),
    ("rotary_pairs(w, heads=1)", W, lambda w: pairs(w, 1)),
    ("rotary_pairs(b, heads=32)", {"b": 2048}, lambda b: pairs(b, 32)),
    ("rotary_halves(b, heads=32)", {"b": 2048}, lambda b: halves(b, 32)),
    ("rotary_halves(w, heads=2).T", W, lambda w: halves(w, 2).T),
    ("cat(w[16:32], w[0:16])", W, lambda w: cat([w[16:], w[:16]])),
    (
        "interleave(w[0:16], w[16:24], w[24:32], groups=2)",
        W,
        lambda w: grouped(w[:16], w[16:24], w[24:], groups=2),
    ),
    (
        "stack(cat(gate_{e}, up_{e}) for e in range(3))",
        EXPERTS,
        lambda **x: stack([cat([x[f"gate_{n}"], x[f"up_{n}"]]) for n in range(3)]),
    ),
    ("stack(a.T, b.T)", {"a": (9, 9), "b": (9, 9)}, lambda a, b: stack([a.T, b.T])),
    ("stack(a, b)", {"a": 20, "b": 20}, lambda a, b: stack([a, b])),
    ("pad(w, rows=64)", W, lambda w: np.pad(w, ((0, 64), (0, 0)))),
    ("pad(w, columns=(2, 3))", W, lambda w: np.pad(w, ((0, 0), (2, 3)))),
    (
        "pad(b, rows=14, value=-inf)",
        {"b": 50},
        lambda b: np.pad(b, (0, 14), constant_values=-np.inf),
    ),
    (
        "cat(w, w[31].reshape(1, 20).expand(8, 20))",
        W,
        lambda w: np.pad(w, ((0, 8), (0, 0)), "edge"),
    ),
    ("cat(q, zeros(96), v)", {"q": 96, "v": 96}, lambda q, v: cat([q, np.zeros_like(q), v])),
    (
        "w.reshape(4, 1, 8, 20).expand(4, 2, 8, 20).reshape(64, 20)",
        W,
        lambda w: w.reshape(4, 8, 20).repeat(2, axis=0).reshape(64, 20),
    ),
    (
        "cat(rotary_pairs(w[0:24], heads=3), w[24:32])",
        W,
        lambda w: cat([pairs(w[:24], 3), w[24:]]),
    ),
    ("cat(q * 0.125, k, v)", BIASES, lambda q, k, v: cat([q / 8, k, v])),
    ("cat(w.reshape(640), b)", W | {"b": 32}, lambda w, b: cat([w.ravel(), b])),
]


@pytest.mark.parametrize("cast", [False, True], ids=["as is", "rounded"])
@pytest.mark.parametrize(("text", "shapes", "convert"), RECIPES, ids=[each[0] for each in RECIPES])
def test_recipes(text, shapes, convert, cast):
    def converted(source):
        return {"out": convert(**source).astype(BF16 if cast else np.float32)}

    source, later = weights(0, **shapes), weights(1, **shapes)
    found = eqreg.match(source, converted(source))
    assert found.ok, found
    assert str(found.recipes["out"]) == text + ".to(bfloat16)" * cast
    eqreg.assert_equal(found.apply(later), converted(later))


@pytest.mark.parametrize("dtype", [np.float32, BF16])
@pytest.mark.parametrize(
    ("text", "shapes", "convert"),
    [
        each
        for each in RECIPES
        if each[0].startswith(("cat(q", "interleave(q", "stack(")) and not {"z", "*"} & {*each[0]}
    ],
)
def test_splitting_undoes_joining(text, shapes, convert, dtype):
    parts, later = (weights(seed, dtype, **shapes) for seed in (0, 1))
    found = eqreg.match({"fused": convert(**parts)}, parts)
    assert found.ok, found
    eqreg.assert_equal(found.apply({"fused": convert(**later)}), later)


@pytest.mark.parametrize(
    "convert",
    [
        lambda a, b: cat([a, b]).T.astype(BF16),
        lambda a, b: stack([a, b], axis=1),
        lambda a, b: np.pad(cat([a[1::2], b]), ((3, 5), (0, 0))),
        lambda a, b: grouped(a, b, groups=2),
    ],
)
def test_a_proof_by_tiles_misses_no_value(convert):
    source = weights(a=(700, 500), b=(700, 500))
    target = convert(**source)
    assert eqreg.match(source, target).unexplained == []
    for position in (target.size // 2 + 1, target.size - 2):
        wrong = target.copy()
        wrong.flat[position] += 1
        assert eqreg.match(source, wrong).unexplained == [()]


def test_the_text_of_splits():
    parts = weights(**QKV)
    plain = eqreg.match({"qkv": cat(list(parts.values())).T}, parts)
    assert str(plain.recipes["k"]) == "qkv[:, 48:72].T"
    turns = eqreg.match({"qkv": grouped(*parts.values(), groups=3)}, parts)
    assert str(turns.recipes["k"]) == "qkv.reshape(3, 32, 20)[:, 16:24].reshape(24, 20)"


def f32(x):
    return x.astype(np.float32)


@pytest.mark.parametrize(
    ("text", "dtype", "convert"),
    [
        ("w - 1", np.float32, lambda w: w - 1),
        ("(w + 1).to(bfloat16)", np.float32, lambda w: (w + 1).astype(BF16)),
        ("w.to(bfloat16) + 1", np.float32, lambda w: (f32(w.astype(BF16)) + 1).astype(BF16)),
        ("w.to(float32) + 1", BF16, lambda w: f32(w) + 1),
        ("w * sqrt(20)", np.float32, lambda w: w * 20**0.5),
        ("w * sqrt(2048)", BF16, lambda w: (f32(w) * 2048**0.5).astype(BF16)),
        ("w.T.to(float16)", BF16, lambda w: w.T.astype(np.float16)),
        ("w / 3", np.float32, lambda w: w / 3),
        ("w * -1", np.float32, lambda w: -w),
        ("(w.T * 0.3).to(float16)", np.float32, lambda w: (w.T * 0.3).astype(np.float16)),
        ("w.to(bfloat16).to(float32)", np.float32, lambda w: f32(w.astype(BF16))),
        ("w.to(float8_e4m3fn)", np.float32, lambda w: w.astype(ml_dtypes.float8_e4m3fn)),
        ("w.to(float8_e5m2)", np.float32, lambda w: w.astype(ml_dtypes.float8_e5m2)),
    ],
)
@pytest.mark.parametrize("shape", [(96, 40), (4096,)])
def test_constants_and_the_order_of_casts(text, dtype, convert, shape):
    source, later = (weights(seed, dtype, w=shape) for seed in (0, 1))
    found = eqreg.match(source, {"out": convert(source["w"])})
    assert found.ok, found
    assert str(found.recipes["out"]) == (text if len(shape) > 1 else text.replace(".T", ""))
    eqreg.assert_equal(found.apply(later)["out"], convert(later["w"]))


@pytest.mark.parametrize(
    "dtype", [np.float16, BF16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]
)
@pytest.mark.parametrize("largest", [400, np.inf])
def test_casts_round_every_tie_as_the_library_does(dtype, largest):
    ties = np.arange(0, 1 << 32, 1 << 12, np.uint32).view(np.float32)
    values = ties[np.abs(ties) <= largest]
    source = weights(w=(len(values) // 32, 32))
    found = eqreg.match(source, source["w"].astype(dtype))
    values = values[: source["w"].size].reshape(-1, 32)
    with np.errstate(all="ignore"):
        assert found.apply({"w": values}).tobytes() == values.astype(dtype).tobytes()


@pytest.mark.parametrize("wrong", [0, 1, np.nan])
def test_a_cast_that_changes_few_values_is_checked_at_all_of_them(wrong):
    source = weights(dtype=BF16, **W)
    source["w"][3, 4] = 3e-7
    target = source["w"].astype(np.float16)
    assert eqreg.match(source, target).ok
    target[3, 4] = wrong
    assert eqreg.match(source, target).unexplained == [()]


def test_a_scale_on_one_part_of_a_fusion():
    q, k, v = (source := weights(**QKV)).values()
    found = eqreg.match(source, grouped(q * 0.3, k, v, groups=3).astype(BF16))
    assert str(found.recipes[()]) == "interleave(q * 0.3, k, v, groups=3).to(bfloat16)"


def test_rounding_is_never_undone():
    exact = weights(**W)
    found = eqreg.match({"w": exact["w"].astype(BF16)}, exact)
    assert (names(found.unexplained), found.recipes) == (["w"], {})
    assert "is nearly w.to(float32)" in str(found)
    assert eqreg.match({"w": exact["w"].astype(BF16)}, exact, rtol=0.01).ok
    assert eqreg.match({"w": exact["w"].astype(BF16)}, exact, at={"w": {"rel_l2": 0.01}}).ok


@pytest.mark.parametrize("index", [(0, 0), (50, 7), (47, 0), (48, 0), (95, 19)])
def test_a_near_miss_shows_its_recipe_and_the_value(index):
    source = weights(**QKV)
    fused = cat(list(source.values()))
    fused[index] = 7
    found = eqreg.match(source, {"qkv": fused})
    assert (found.ok, bool(found), names(found.unexplained)) == (False, False, ["qkv"])
    assert "is nearly cat(q, k, v)" in str(found)
    assert f"[{index[0]}, {index[1]}]" in str(found)


@pytest.mark.parametrize("seed", range(12))
def test_an_irregular_permutation_is_no_recipe(seed):
    rng, rows = np.random.default_rng(seed), 8 << seed % 3
    order = rng.permutation(rows)
    if seed % 2:
        order, swapped = np.arange(rows), order[:2]
        order[swapped] = swapped[::-1]
    source = weights(w=(rows, 20))
    assert names(eqreg.match(source, {"w": source["w"][order]}).unexplained) == ["w"]


def test_what_is_left_over():
    source = weights(w=(32, 20), lost=(5, 5))
    found = eqreg.match(source, {"w": source["w"][:30], **weights(1, new=(7, 20))})
    assert (names(found.unused), names(found.unexplained)) == (["w", "lost"], ["new"])
    assert "40 of its 640 values" in str(found)
    assert eqreg.match(source, {"w": source["w"], "new": np.ones(3)}, ignore=["lost", "new"]).ok
    assert eqreg.match(source, {"w": source["w"]}, only="w").ok


def test_zero_rows_and_equal_rows_do_not_hide_a_recipe():
    source = weights(embed=(40, 20))
    source["embed"][[0, 39]], source["embed"][10:14] = 0, source["embed"][9]
    found = eqreg.match(source, np.pad(source["embed"], ((0, 8), (0, 0))))
    assert (found.ok, str(found.recipes[()])) == (True, "pad(embed, rows=8)")


def test_fused_biases_are_found_among_millions_of_values_in_norms():
    source = weights(
        **{f"l.{n}.{k}": x for n in range(9) for k, x in (("b", 160_000), ("n", 120_000))}
    )
    halves = {f"{name}{n}": np.split(x, 2)[n] for name, x in source.items() for n in (0, 1)}
    assert eqreg.match(source, halves).ok


def test_sparse_weights_and_masks():
    source = {name: x > 0.03 for name, x in weights(a=(300, 400), b=(200, 400)).items()}
    assert str(eqreg.match(source, cat(list(source.values()))).recipes[()]) == "cat(a, b)"


def layers(count=4, seed=0):
    shapes = QKV | {"o": (20, 20), "norm": 20}
    return weights(seed, **{f"layers.{n}.{k}": x for n in range(count) for k, x in shapes.items()})


def fused(source, **mistakes):
    """Convert each layer. A mistake replaces how one kind of array is made in layer 1."""
    target = {}
    for n in range(len(source) // 5):
        x = {name.split(".")[2]: each for name, each in source.items() if f".{n}." in name}
        made = {"qkv": cat([x["q"], x["k"], x["v"]]), "out": x["o"].T, "norm": x["norm"] + 1}
        made |= {name: make(x) for name, make in mistakes.items() if n == 1}
        target |= {f"blk.{n}.{name}": each for name, each in made.items()}
    return target


def test_one_line_for_each_family():
    source = layers()
    assert str(eqreg.match(source, fused(source))).split("\n") == [
        "12 of 12 arrays explained",
        "",
        "blk.*.qkv = cat(q, k, v)    (4 times)",
        "blk.*.out = o.T    (4 times)",
        "blk.*.norm = norm + 1    (4 times)",
    ]


@pytest.mark.parametrize("count", [2, 3, 4])
@pytest.mark.parametrize(
    ("name", "mistake"),
    [
        ("qkv", lambda x: cat([x["q"], x["v"], x["k"]])),
        ("qkv", lambda x: cat([pairs(x["q"], 6), x["k"], x["v"]])),
        ("qkv", lambda x: grouped(x["q"], x["k"], x["v"], groups=3)),
        ("out", lambda x: x["o"]),
        ("out", lambda x: x["o"].T * 2),
        ("out", lambda x: x["o"].T.astype(np.float16)),
        ("out", lambda x: x["o"].T.reshape(4, 5, 20)),
        ("norm", lambda x: x["norm"]),
        ("norm", lambda x: x["norm"] + 2),
    ],
)
def test_a_mistake_in_one_layer_is_odd(count, name, mistake):
    source = layers(count)
    found = eqreg.match(source, fused(source, **{name: mistake}))
    assert sorted(names(found.odd)) == [f"blk.{n}.{name}" for n in ([1] if count > 2 else [0, 1])]
    assert not found.ok
    assert "its siblings suggest" in str(found)


@pytest.mark.parametrize("count", [2, 3, 6])
def test_swapped_layers_are_odd(count):
    source = layers(count)
    target, last = fused(source), f"blk.{count - 1}.out"
    target["blk.0.out"], target[last] = target[last], target["blk.0.out"]
    assert names(eqreg.match(source, target).odd) == ["blk.0.out", last]


@pytest.mark.parametrize("name", ["h{}/w", "block-{}.w", "block[{}].w", "dense_{}:0"])
def test_layers_are_siblings_however_they_are_named(name):
    source = weights(**{f"layer{n}.w": (8, 8) for n in range(3)})
    target = {name.format(n): x.T for n, x in enumerate(source.values())}
    assert eqreg.match(source, target).ok
    wrong = {name.format(1): source["layer1.w"]}
    assert names(eqreg.match(source, target | wrong).odd) == [*wrong]


@pytest.mark.parametrize(
    ("taken", "odd"),
    [((3, 0, 7), [0, 1]), ((7, 3, 0), [0, 2]), ((3, 0, 9, 7, 10), [0, 1, 2, 3]), ((0, 3, 7), [])],
)
def test_layers_keep_their_order_however_they_are_numbered(taken, odd):
    source = weights(**{f"net.{n}": (8, 8) for n in sorted(taken)})
    target = {f"Dense_{n}": source[f"net.{each}"].T for n, each in enumerate(taken)}
    assert names(eqreg.match(source, target).odd) == [f"Dense_{n}" for n in odd]


def test_a_layer_too_many_is_odd():
    source = weights(**{f"l.{n}": (8, 8) for n in range(3)})
    assert names(eqreg.match(source, source | {"l.3": source["l.2"]}).odd) == ["l.3"]


@pytest.mark.parametrize("join", [stack, cat])
def test_an_array_of_all_layers_has_its_siblings_within(join):
    source = weights(**{f"l.{n}": (8, 8) for n in range(11)})
    first, *rest = source.values()
    assert eqreg.match(source, {"all": join([first, *rest])}).ok
    for wrong in ([first.T, *rest], [source[name] for name in sorted(source)]):
        assert names(eqreg.match(source, {"all": join(wrong)}).odd) == ["all"]


@pytest.mark.parametrize("noise", [0, 1e-4])
def test_a_tolerance_lets_no_norm_pass_for_another(noise):
    source = {name: x + 1 for name, x in weights(**{f"l.{n}": 64 for n in range(5)}).items()}
    target = {name: x + noise * weights(1, x=64)["x"] for name, x in source.items()}
    found = eqreg.match(source, target, rel_l2=0.1)
    assert (found.ok, "within the tolerance" in str(found)) == (True, bool(noise))
    swapped = target | {"l.1": target["l.3"], "l.3": target["l.1"]}
    assert names(eqreg.match(source, swapped, rel_l2=0.1).odd) == ["l.1", "l.3"]
    forgotten = target | {"l.1": np.ones(64, np.float32)}
    assert names(eqreg.match(source, forgotten, rel_l2=0.1).unexplained) == ["l.1"]


def test_swapped_slices_are_odd_in_two_layers():
    source = layers(2)
    target = fused(source)
    source["layers.1.k"], source["layers.1.v"] = source["layers.1.v"], source["layers.1.k"]
    assert {"layers.1.k", "layers.1.v"} <= {*names(eqreg.match(target, source).odd)}


def test_a_line_shows_how_layers_are_numbered():
    source = weights(**{f"net.{2 * n + 1}.w": (8, 8) for n in range(3)})
    target = {f"Dense_{n}": x.T for n, x in enumerate(source.values())}
    assert "Dense_{i} = net.{2*i+1}.w.T" in str(found := eqreg.match(source, target))
    assert found.ok
    scanned = eqreg.match({"all": stack(list(target.values()))}, target)
    assert "Dense_* = all[*]" in str(scanned)


def test_a_number_that_names_a_role_makes_nothing_odd():
    source = weights(**{f"l.{n}.{kind}": (8, 8) for n in range(3) for kind in ("up", "down")})
    target = {x.replace("up", "Dense_0").replace("down", "Dense_1"): y for x, y in source.items()}
    assert eqreg.match(source, target).ok


def test_a_square_layer_among_oblong_ones_must_be_transposed_too():
    source = weights(fc1=(8, 5), fc2=(8, 8), fc3=(3, 8))
    target = {f"Dense_{n}": x.T for n, x in enumerate(source.values())}
    assert eqreg.match(source, target).ok
    assert names(eqreg.match(source, target | {"Dense_1": source["fc2"]}).odd) == ["Dense_1"]


def test_siblings_decide_what_values_cannot():
    source, later = layers(), layers(seed=1)
    source["layers.1.norm"] = source["layers.2.norm"] = np.zeros(20, np.float32)
    source["layers.2.v"] = source["layers.2.k"]
    source["layers.3.o"] = source["layers.3.o"] + source["layers.3.o"].T
    source["layers.3.k"] = np.zeros((24, 20), np.float32)
    found = eqreg.match(source, fused(source))
    assert found.ok, found
    eqreg.assert_equal(found.apply(later), fused(later))


def test_siblings_share_a_constant_that_rounding_hides():
    source = weights(**{f"l.{n}": 64 for n in range(8)})
    found = eqreg.match(source, {name: (x * 0.7310586).astype(BF16) for name, x in source.items()})
    assert found.ok, found


@pytest.mark.parametrize(
    ("source", "convert"),
    [
        ({"a": np.ones(8), "b": np.ones(8)}, lambda a, b: a),
        ({"a": np.ones(8)}, lambda a: a),
        ({"a": np.full((4, 8), np.nan)}, lambda a: a),
        ({"a": np.arange(1, 9) * 1e-12}, lambda a: a.astype(np.float16)),
        ({"a": np.tile(weights(w=20)["w"], (8, 1))}, lambda a: a),
        ({"a": np.zeros(8), "b": np.zeros(8)}, lambda a, b: cat([a, b])),
        (dict.fromkeys("ab", weights(**W)["w"]), lambda a, b: a.T),
        (dict.fromkeys("ab", weights(**W)["w"]), lambda a, b: cat([a, b])),
        ({"a": np.outer(range(1, 9), range(1, 9))}, lambda a: a.T),
        ({"a": np.tile(weights(w=20)["w"], (8, 1))}, lambda a: a[2:6]),
    ],
)
def test_it_never_passes_on_a_guess(source, convert):
    found = eqreg.match(source, {"out": convert(**source)})
    assert (found.ok, names(found.ambiguous), found.unexplained) == (False, ["out"], []), found


def test_unrelated_arrays_have_no_recipes():
    ours, theirs = ({k: x.astype(BF16) for k, x in layers(seed=n).items()} for n in (0, 1))
    found = eqreg.match(ours, theirs)
    assert (found.recipes, len(found.unexplained), len(found.unused)) == ({}, 20, 20)
    assert "nearly" not in str(found)


@seeded
@given(st.data())
def test_any_strided_view_is_rebuilt_on_other_values(data):
    shape = data.draw(st.lists(st.integers(1, 6), min_size=1, max_size=4))
    index = tuple(data.draw(st.slices(n).filter(lambda x: (x.step or 1) > 0)) for n in shape)
    axes = data.draw(st.permutations(range(len(shape))))
    source, later = (weights(seed, float, w=shape) for seed in (0, 1))
    target = source["w"][index].transpose(axes)
    found = eqreg.match(source, target)
    if target.size:
        eqreg.assert_equal(found.apply(later), later["w"][index].transpose(axes))
        assert bool(found.unused) is (target.size < source["w"].size)


def test_odd_dtypes_and_values():
    source = {
        "ids": np.arange(12) + 2**60,
        "turns": np.exp(1j * weights(w=(4, 6))["w"]),
        "broken": np.array([[np.nan, 1, -0.0], [np.inf, 2, 3]]),
        "step": np.int64(7),
        "none": np.zeros((0, 3)),
    }
    target = [each.T if each.size else each for each in source.values()]
    found = eqreg.match(source, target)
    assert found.ok, found
    eqreg.assert_equal(found.apply(source), target)


def test_apply_refuses_another_model():
    found = eqreg.match(source := weights(**W), {"out": source["w"].T})
    with pytest.raises(ValueError, match="the source lacks w"):
        found.apply({"x": source["w"]})
    with pytest.raises(ValueError, match=r"w has the shape \(20, 32\), and had \(32, 20\)"):
        found.apply({"w": source["w"].T})
    assert not np.shares_memory(found.apply(source)["out"], source["w"])
    assert str(pickle.loads(pickle.dumps(found))) == str(found)


def test_other_leaves_are_named_as_not_checked():
    target = weights(**W) | {"step": 3, "scales": [0.5], "lock": threading.Lock(), "bias": None}
    found = eqreg.match(weights(**W), target, ignore="step")
    assert found.ok
    assert str(found).endswith("not checked: scales.0, lock")


def test_what_cannot_be_checked_is_refused():
    with pytest.raises(eqreg.ComparisonError, match="the target has no array"):
        eqreg.match(weights(**W), {"lr": 0.1})
    with pytest.raises(eqreg.ComparisonError, match="leave nothing to compare"):
        eqreg.match(weights(**W), weights(**W), ignore="w")
    with pytest.raises(eqreg.ComparisonError, match="'typo' reaches nothing"):
        eqreg.match(weights(**W), weights(**W), atol=0.1, at={"typo": {"atol": 0}})
    with pytest.raises(TypeError, match="not convert"):
        eqreg.match(weights(**W), weights(**W), at={"w": {"convert": np.zeros_like}})
    with pytest.raises(TypeError, match="not rename"):
        eqreg.match(weights(**W), weights(**W), rename={"a": "b"})


def test_memory_is_that_of_a_few_arrays():
    source = weights(**{f"l.{n}.{kind}": (512, 512) for n in range(24) for kind in "ab"})
    target = {f"l.{n}": cat([source[f"l.{n}.a"], source[f"l.{n}.b"]]) for n in range(24)}
    assert eqreg.match(source, target).ok
    assert peak_bytes(lambda: eqreg.match(source, target)) < 8 * MIB


def test_a_folder_with_a_file_for_each_rank(tmp_path):
    whole = weights(**{f"l.{n}.{kind}": (12, 20) for n in range(2) for kind in ("up", "down")})
    for rank in range(2):
        shard = {name: np.split(x, 2, axis=int("down" in name))[rank] for name, x in whole.items()}
        np.savez(tmp_path / f"rank{rank}.npz", **shard)
    (tmp_path / "params.json").write_text("{}")
    found = eqreg.match(tmp_path, whole)
    assert found.ok, found
    assert "l.*.down = cat(rank0.npz.l.*.down, rank1.npz.l.*.down, axis=1)" in str(found)
    eqreg.assert_equal(found.apply(tmp_path), whole)
    found = eqreg.match(whole, tmp_path)
    assert found.ok, found
    assert str(found).endswith("not checked: params.json")


def test_the_command(cli):
    source = layers()
    np.savez("a.npz", **source)
    np.savez("good.npz", **fused(source))
    np.savez("bad.npz", **fused(source, out=lambda x: x["o"]), **{"\x1b[2J": np.ones(3)})
    assert cli("match", "a.npz", "good.npz") == (0, f"{eqreg.match('a.npz', 'good.npz')}\n")
    status, text = cli("match", "a.npz", "bad.npz")
    assert (status, "\x1b" in text) == (1, False)
    status, text = cli("match", "a.npz", "bad.npz", "--json", "--rtol", "1e-6")
    report = json.loads(text)
    assert (status, report["ok"], len(report["recipes"])) == (1, False, 12)
    assert [each["keys"] for each in report["odd"]] == [["blk.1.out"]]
    assert cli("match", "a.npz", "absent.npz")[0] == 2
