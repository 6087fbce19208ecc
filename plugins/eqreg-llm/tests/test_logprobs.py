"""A seeded model stands for a language model: its logits are random, and its noise is added."""

import json
import pickle
import re
from xml.etree import ElementTree

import numpy as np
import pytest

import eqreg
import eqreg_llm
from eqreg_llm import diff_logits, diff_logprobs
from tests.support import MIB, peak_bytes, python

ROWS, TOKENS, WORDS = 12, 60, 100
EVERY = tuple(range(ROWS))
RANDOM = np.random.default_rng(0)
# The scale varies, so that some tokens are nearly certain and others are guesses.
LOGITS = RANDOM.normal(size=(ROWS, TOKENS, WORDS)) * RANDOM.uniform(1, 6, (ROWS, TOKENS, 1))
ENGINE = LOGITS + RANDOM.normal(0, 0.06, LOGITS.shape)
STALE = LOGITS + RANDOM.normal(0, 0.5, LOGITS.shape)
SAMPLED = (ENGINE + RANDOM.gumbel(size=ENGINE.shape)).argmax(-1, keepdims=True)
MASK = np.arange(TOKENS) < RANDOM.integers(30, TOKENS, (ROWS, 1))


def log_softmax(logits):
    return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)


def sampled(logits):
    return np.take_along_axis(log_softmax(logits), SAMPLED, -1)[..., 0]


def changed(array, index, values):
    copy = array.copy()
    copy[index] = values
    return copy


def causes(found):
    return [(each.kind, each.rows) for each in found.findings]


def kept(array):
    return [row[mask] for row, mask in zip(array, MASK, strict=True)]


both = pytest.mark.parametrize(
    ("compare", "read"), [(diff_logprobs, sampled), (diff_logits, np.asarray)], ids=["lp", "logits"]
)
RIGHT, THEIRS = sampled(LOGITS), sampled(ENGINE)


@both
@pytest.mark.parametrize(
    ("plant", "expected"),
    [
        (lambda read: read(LOGITS), []),
        (lambda read: read(ENGINE), []),
        (lambda read: np.roll(read(LOGITS), 1, 1), [("shift", EVERY)]),
        (lambda read: np.roll(read(LOGITS), -17, 1), [("shift", EVERY)]),
        (lambda read: changed(read(LOGITS), [2, 5], read(LOGITS)[[5, 2]]), [("swap", (2, 5))]),
        (lambda read: read(LOGITS)[::-1], [("swap", EVERY)]),
        (lambda read: read(LOGITS * 0.85), [("tilt", EVERY)]),
        (lambda read: read(LOGITS * 1.5), [("tilt", EVERY)]),
        (lambda read: read(changed(LOGITS, [3, 4], STALE[[3, 4]])), [("rows", (3, 4))]),
        (lambda read: read(STALE), [("level", EVERY)]),
        (lambda read: read(LOGITS)[:, ::-1], [("level", EVERY)]),
        (lambda read: changed(read(LOGITS), (7, 9), np.nan), [("nonfinite", (7,))]),
        (lambda read: read(LOGITS) * np.nan, [("nonfinite", EVERY)]),
        (
            lambda read: changed(read(LOGITS * 0.8), [0, 1], read(LOGITS)[[1, 0]]),
            [("swap", (0, 1)), ("tilt", EVERY[2:])],
        ),
    ],
)
def test_each_cause_is_named_alone(compare, read, plant, expected):
    found = compare(plant(read), read(ENGINE))
    assert causes(found) == expected
    assert bool(found) is bool(expected)
    assert len(str(found).splitlines()) <= 24
    assert json.loads(found.to_json())["more_than_noise"] is bool(expected)
    assert all(kind in found.to_html() for kind, _ in expected)


@pytest.mark.parametrize(("by", "words"), [(2, "2 tokens late"), (-1, "1 token early")])
def test_a_shift_says_how_far_and_from_where(by, words):
    trainer = changed(RIGHT, (4, slice(30, None)), np.roll(RIGHT[4], by)[30:])
    [found] = diff_logprobs(trainer, THEIRS).findings
    assert (found.kind, found.rows) == ("shift", (4,))
    assert words in found.message
    assert abs(int(re.search(r"position (\d+)", found.message)[1]) - 30) <= 2


def test_a_top_p_cut_leans_one_way():
    cut = np.minimum(THEIRS - np.log(0.9), 0)
    [found] = diff_logprobs(RIGHT, cut).findings
    assert "engine's probabilities are the higher" in found.message


def test_logits_give_the_ratio_of_the_temperatures():
    found = diff_logits(LOGITS + 40, ENGINE / 0.7)
    assert found.metrics["temperature_ratio"] == pytest.approx(0.7, abs=0.005)
    assert "0.70 times" in str(found)


def test_one_wild_token_or_one_wrong_position_is_no_noise():
    [wild] = diff_logprobs(changed(RIGHT, (6, 20), -25), THEIRS).findings
    assert (wild.kind, wild.rows) == ("rows", (6,))
    assert "position 20" in wild.message
    [first] = diff_logprobs(changed(RIGHT, np.s_[:, 0], RIGHT[:, 0] - 3), THEIRS).findings
    assert first.kind == "level"
    assert "position 0 " in first.message


def test_a_token_that_samples_of_one_prompt_share_counts_once():
    ours, theirs = (np.tile(each, (4, 1)) for each in (RIGHT, THEIRS))
    assert not diff_logprobs(changed(ours, np.s_[:, 0], -1.3), changed(theirs, np.s_[:, 0], -1))


def test_a_long_row_does_not_dilute_a_fault_in_a_part_of_it():
    trainer = np.concatenate([RIGHT, RIGHT, sampled(STALE)[:4]]).reshape(1, -1)
    engine = np.concatenate([THEIRS, THEIRS, THEIRS[:4]]).reshape(1, -1)
    found = diff_logprobs(trainer, engine)
    assert found.metrics["level"] < found.metrics["noise_level"]
    assert causes(found) == [("rows", (0,))]
    assert "-1679 is up to" in str(found)


@both
@pytest.mark.parametrize("fill", [0, -1, -100])
def test_padding_that_is_not_masked_hides_nothing(compare, read, fill):
    def padded(logits):
        values = read(logits)
        return np.concatenate([values, np.full_like(values, fill).repeat(4, 1)], 1)

    for logits, expected in (LOGITS, []), (STALE, ["level"]), (LOGITS * 0.85, ["tilt"]):
        assert causes(compare(padded(logits), padded(ENGINE))) == [(x, EVERY) for x in expected]
    with pytest.raises(eqreg.ComparisonError, match="has 5 tokens besides the padding"):
        compare(padded(LOGITS)[:1, TOKENS - 5 :], padded(ENGINE)[:1, TOKENS - 5 :])


def test_infinities_count_unless_both_sides_have_them():
    banned = np.s_[..., :10]
    ours, theirs = changed(LOGITS, banned, -np.inf), changed(ENGINE, banned, -np.inf)
    assert not diff_logits(ours, theirs)
    assert causes(diff_logits(changed(ours, (2, 3, 50), -np.inf), theirs)) == [("nonfinite", (2,))]
    assert not diff_logprobs(changed(RIGHT, (0, 0), -np.inf), changed(THEIRS, (0, 0), -np.inf))


@pytest.mark.parametrize("length", [16, 1000])
def test_noise_with_heavy_tails_and_a_small_bias_stays_noise_at_a_million_tokens(length):
    random = np.random.default_rng(1)
    engine = random.choice(THEIRS.ravel(), (10**6 // length, length))
    gaps = -np.expm1(engine) * (random.laplace(0, 0.1, engine.shape) + 0.01)
    assert not diff_logprobs(np.minimum(engine - gaps, 0), engine)


@both
def test_a_baseline_sets_the_level_of_noise_both_ways(compare, read):
    slightly = LOGITS + (STALE - LOGITS) / 4
    assert not compare(read(slightly), read(ENGINE))
    found = compare(read(slightly), read(ENGINE), baseline=(read(LOGITS), read(ENGINE)))
    assert causes(found) == [("level", EVERY)]
    trusted = read(STALE)[6:], read(ENGINE)[6:]
    assert not compare(read(STALE)[:6], read(ENGINE)[:6], baseline=trusted)
    assert not compare(read(LOGITS), read(LOGITS + 1e-6), baseline=(read(LOGITS), read(LOGITS)))


def test_the_padding_of_a_baseline_is_no_noise():
    padded = np.where(MASK, RIGHT, -30), THEIRS
    assert diff_logprobs(sampled(STALE), THEIRS, where=MASK, baseline=padded)
    assert diff_logprobs(sampled(STALE), THEIRS, baseline=(*padded, MASK))


def test_metrics_are_what_trainers_compute():
    found = diff_logprobs(RIGHT, THEIRS, where=MASK).metrics
    log_ratio = (RIGHT - THEIRS)[MASK]
    prob_gap = abs(np.exp(RIGHT) - np.exp(THEIRS))[MASK]
    expected = {
        "tokens": MASK.sum(),
        "logprob_gap_mean": abs(log_ratio).mean(),
        "logprob_gap_max": abs(log_ratio).max(),
        "prob_gap_mean": prob_gap.mean(),
        "prob_gap_max": prob_gap.max(),
        "kl_k3": (np.exp(log_ratio) - log_ratio - 1).mean(),
        "exp_gap_mean": np.exp(abs(log_ratio)).mean(),
        "token_ratio_min": np.exp(log_ratio.min()),
        "token_ratio_p99": np.exp(np.quantile(log_ratio, 0.99)),
        "row_ratio_max": np.exp(((RIGHT - THEIRS) * MASK).sum(1).max()),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert found["gap_by_position"][3] == pytest.approx(abs(RIGHT - THEIRS)[:, 3].mean())


def test_metrics_of_logits_are_exact():
    found = diff_logits(STALE, ENGINE).metrics
    ours, theirs = log_softmax(STALE), log_softmax(ENGINE)
    other = ours.argmax(-1) != theirs.argmax(-1)
    tops = [np.argsort(each)[..., -5:] for each in (ours, theirs)]
    assert found["kl"] == pytest.approx((np.exp(theirs) * (theirs - ours)).sum(-1).mean(), 1e-4)
    assert found["top1_agreement"] == pytest.approx(1 - other.mean())
    shared = tops[0][..., None] == tops[1][..., None, :]
    assert found["top5_agreement"] == pytest.approx(shared.any(-1).mean())
    assert found["first_other_token"] == other.argmax(1).tolist()
    assert diff_logits(ENGINE, ENGINE).metrics["first_other_token"] == [None] * ROWS


@both
def test_padded_jagged_and_listed_rows_give_one_result(compare, read):
    torch = pytest.importorskip("torch")
    ours, theirs = read(STALE), read(ENGINE)
    expected = compare(kept(ours), kept(theirs)).metrics
    junk = torch.tensor(changed(ours, ~MASK, np.nan), requires_grad=True)
    jagged = torch.nested.nested_tensor(list(map(torch.tensor, kept(ours))), layout=torch.jagged)
    lists = [row.tolist() for row in kept(theirs)]
    for found in (
        compare(junk, theirs, where=torch.tensor(MASK).float()),
        compare(junk, lists, where=MASK.tolist()),
        compare(jagged, lists),
    ):
        eqreg.assert_equal(found.metrics, expected)


@both
def test_bfloat16_and_jax(compare, read):
    torch, jnp = pytest.importorskip("torch"), pytest.importorskip("jax.numpy")
    ours = torch.tensor(read(LOGITS)).bfloat16()
    assert not compare(ours, jnp.asarray(read(ENGINE), "bfloat16"), where=jnp.asarray(MASK))


@pytest.mark.parametrize("name", ["torch", "jax"])
def test_the_operations_for_accelerators_agree_with_those_for_the_host(name, monkeypatch):
    library, logits = pytest.importorskip(name), pytest.importorskip("eqreg_llm._logits")
    ours, theirs = np.float32(STALE[:2]), np.float32(ENGINE[:2])
    expected = diff_logits(ours, theirs).metrics
    if name == "torch":
        chosen, ours = logits._on_torch(library, "cpu"), library.tensor(ours)
    else:
        chosen, ours = logits._on_jax(library), library.numpy.asarray(ours)
    monkeypatch.setattr(logits, "_library_of", lambda *arrays: chosen)
    eqreg.assert_equal(diff_logits(ours, theirs).metrics, expected, rtol=1e-3, atol=1e-5)


def test_logits_are_read_in_blocks_and_left_as_they_were():
    logits = np.broadcast_to(np.float32(RANDOM.normal(size=50_000)), (2, 100, 50_000))
    assert peak_bytes(lambda: diff_logits(logits, logits)) < 8 * MIB


def test_a_real_model_in_bfloat16_is_noise_until_its_temperature_is_off():
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        vocab_size=200, n_embd=32, n_layer=2, n_head=2, initializer_range=0.2
    )
    model, ids = transformers.GPT2LMHeadModel(config).eval(), torch.randint(200, (2, 32))
    trainer, engine = model(ids).logits, model.bfloat16()(ids).logits
    assert not diff_logits(trainer, engine)
    assert causes(diff_logits(trainer / 0.7, engine)) == [("tilt", (0, 1))]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: diff_logprobs(RIGHT[:3], THEIRS[:3]), "needs 200 tokens.* 180 tokens"),
        (lambda: diff_logprobs(RIGHT * np.nan, THEIRS * np.nan), "needs 200 tokens.* 0 tokens"),
        (lambda: diff_logits(LOGITS[:1, :5], ENGINE[:1, :5]), "needs 16 tokens"),
        (lambda: diff_logprobs(RIGHT[1:], THEIRS), "11 rows and engine 12"),
        (lambda: diff_logprobs(RIGHT, THEIRS[:, 1:]), "60 tokens in trainer and 59 in engine"),
        (lambda: diff_logprobs(RIGHT, THEIRS, where=MASK[:, 1:]), "where has 59"),
        (lambda: diff_logprobs(RIGHT, THEIRS, where=MASK * 0), "where keeps no token"),
        (lambda: diff_logprobs(RIGHT, THEIRS, where=MASK / 2), "only 0 and 1"),
        (lambda: diff_logprobs([], []), "there are no tokens"),
        (lambda: diff_logprobs(-RIGHT, THEIRS), "trainer has .* in row 0 .* above zero"),
        (lambda: diff_logprobs(LOGITS, ENGINE), r"axes \[rows, tokens\]"),
        (lambda: diff_logprobs(RIGHT[0], THEIRS[0]), r"axes \[rows, tokens\]"),
        (lambda: diff_logprobs({"a": RIGHT}, THEIRS), "list of rows, not dict"),
        (lambda: diff_logprobs([["a"]], [["a"]]), "no array of numbers"),
        (lambda: diff_logprobs(np.ma.array(RIGHT, mask=MASK), THEIRS), "masked array"),
        (lambda: diff_logits(RIGHT, THEIRS), r"axes \[rows, tokens, vocabulary\]"),
        (lambda: diff_logits(LOGITS, ENGINE[..., 1:]), r"sizes \[99, 100\]"),
        (lambda: diff_logprobs(RIGHT, THEIRS, baseline=(RIGHT, -THEIRS)), "in the baseline, eng"),
        (lambda: diff_logprobs(RIGHT, THEIRS, baseline=(RIGHT, THEIRS * np.nan)), "baseline has"),
        (lambda: diff_logprobs(RIGHT, THEIRS, baseline=(RIGHT[::-1], THEIRS)), "its own. swap"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, message):
    with pytest.raises(eqreg.ComparisonError, match=message):
        call()


def test_the_page_is_darkest_where_the_gaps_are():
    page = diff_logprobs(changed(RIGHT, (6, 20), -25), THEIRS).to_html()
    cells = ElementTree.fromstring(re.search("<svg.*?</svg>", page)[0]).findall("rect")
    lightness = [float(re.findall(r"\d+", cell.get("fill"))[-1]) for cell in cells]
    assert divmod(np.argmin(lightness), TOKENS) == (6, 20)


def test_json_is_strict_and_a_result_pickles():
    found = diff_logprobs(changed(RIGHT, (6, 20), -1e30), THEIRS)
    report = json.loads(found.to_json(), parse_constant=pytest.fail)
    assert report["metrics"]["exp_gap_mean"] is None
    assert report["findings"] == [
        {"kind": "rows", "rows": [6], "message": found.findings[0].message}
    ]
    copy = pickle.loads(pickle.dumps(found))
    assert isinstance(copy, eqreg_llm.LogprobDiff)
    assert copy.to_html() == found.to_html()


def test_it_needs_no_torch():
    code = "import sys, eqreg_llm; rows = [[-1.0] * 200]; eqreg_llm.diff_logprobs(rows, rows)"
    assert python(f"{code}; print('torch' in sys.modules)").strip() == "False"


def test_a_verl_batch():
    torch = pytest.importorskip("torch")
    verl = pytest.importorskip("verl")
    arrays = {"old_log_probs": RIGHT, "rollout_log_probs": THEIRS, "response_mask": MASK * 1}
    batch = verl.DataProto.from_dict({key: torch.tensor(x) for key, x in arrays.items()})
    balanced = batch[list(reversed(EVERY))]  # As balance_batch reorders rows for the ranks.

    def check(trainer, engine):
        ours, theirs = trainer.batch["old_log_probs"], engine.batch["rollout_log_probs"]
        return causes(diff_logprobs(ours, theirs, where=engine.batch["response_mask"]))

    assert check(batch, batch) == []
    assert check(balanced, batch) == [("swap", EVERY)]
