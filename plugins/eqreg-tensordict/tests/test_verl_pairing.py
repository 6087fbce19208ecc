"""Pairs the rows of verl's own batches, which workers return in any order."""

import numpy as np
import pytest
import torch

import eqreg
from tests.support import findings, verdict

verl = pytest.importorskip("verl", exc_type=ImportError)

OPTIONS = {
    "align_by": "non_tensor_batch.uid",
    "at": {"batch.log_probs": {"where": "batch.response_mask", "atol": 1e-3}},
}


def batch(order, padding=0.0):
    """Two samples for each of three prompts, so every uid repeats."""
    mask = (torch.arange(4) < torch.tensor([1, 2, 3, 4, 2, 1])[:, None]).long()
    log_probs = torch.where(mask == 1, -torch.arange(24.0).reshape(6, 4), padding)
    whole = verl.DataProto.from_dict(
        {"response_mask": mask, "log_probs": log_probs},
        {"uid": np.array(list("aabbcc"), object)},
        {"temperature": 1.0},
    )
    return whole.select_idxs(order)


def test_rows_with_one_uid_pair_in_order_of_occurrence():
    assert verdict(batch([0, 1, 2, 3, 4, 5]), batch([4, 2, 0, 5, 1, 3], torch.nan), **OPTIONS)
    assert not verdict(batch([0, 1, 2, 3, 4, 5]), batch([4, 2, 0, 5, 1, 3], torch.nan))


def test_a_dropped_row_is_one_difference_and_others_keep_their_numbers():
    a, b = batch([0, 1, 2, 3, 4, 5]), batch([4, 5, 2, 3, 0], 7.0)
    assert findings(a, b, **OPTIONS) == [("[1]", "extra")]
    b.batch["log_probs"][0, 1] += 0.5
    rows = {str(row.path): row for row in eqreg.stats(a, b, **OPTIONS)}
    assert (rows["batch.log_probs"].max_index, rows["batch.log_probs"].count) == ((4, 1), 11)
