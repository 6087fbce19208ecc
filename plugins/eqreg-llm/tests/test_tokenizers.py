import copy

import numpy as np
import pytest

import eqreg

tokenizers = pytest.importorskip("tokenizers")

MERGES = [(first, second) for first in "abcdefghij" for second in "abcdefghij"]
VOCABULARY = {word: id_ for id_, word in enumerate([*"abcdefghij", *map("".join, MERGES)])}


def make(merges=MERGES, **settings):
    return tokenizers.Tokenizer(tokenizers.models.BPE(VOCABULARY, merges, **settings))


def test_a_tokenizer_is_its_data():
    literal, padded = make(), make()
    literal.encode_special_tokens = True
    padded.enable_padding()
    assert eqreg.equal(make(), copy.deepcopy(make()))
    for other in (literal, padded, make(MERGES[::-1])):
        assert not eqreg.equal(make(), other)
    assert not eqreg.equal(make(dropout=0.1), make(dropout=0.2), atol=1)


def test_a_copy_has_the_same_scores():
    scores = np.random.default_rng(0).uniform(-20, 0, len(VOCABULARY)).astype(np.float32)
    a, b = (
        tokenizers.Tokenizer(tokenizers.models.Unigram([*zip(VOCABULARY, x.tolist(), strict=True)]))
        for x in (scores, np.nextafter(scores, np.float32(0)))
    )
    assert eqreg.equal(a, copy.deepcopy(a))
    assert not eqreg.equal(a, b)


def test_one_deleted_merge_is_one_difference(tmp_path):
    a, b = make(), make(MERGES[:3] + MERGES[4:])
    a.save(str(tmp_path / "a.json"))
    b.save(str(tmp_path / "b.json"))
    eqreg.save(a, tmp_path / "a.eqreg")
    for report in (
        eqreg.diff(a, b),
        eqreg.diff_files(tmp_path / "a.json", tmp_path / "b.json"),
        eqreg.diff(eqreg.load(tmp_path / "a.eqreg"), b),
    ):
        assert list(map(str, report)) == ["model.merges[3]: only on the left: ['a', 'd']"]


def test_the_tokenizer_of_transformers_shows_the_same():
    wrap = pytest.importorskip("transformers").PreTrainedTokenizerFast
    a, twin, b = (wrap(tokenizer_object=each) for each in (make(), make(), make(MERGES[1:])))
    assert not eqreg.diff(a, twin)
    [found] = eqreg.diff(a, b)
    assert found.path[-2:] == ("merges", 0)
