"""Three-axis position ids as verl builds them, with the ragged axis set after construction."""

import pickle
import runpy
from pathlib import Path

import pytest
import torch
from tensordict import TensorDict

import eqreg
from eqreg_tensordict import chunk, concat, union
from tests.support import findings, verdict

verl_tensordicts = pytest.importorskip("verl.utils.tensordict_utils")
# Run as a file, since its package would import Hugging Face datasets, which it does not use.
COLLATORS = runpy.run_path(Path(verl_tensordicts.__file__).parent / "dataset/dataset_utils.py")

# With four values in all the buffer is square, and with fewer both axes can hold the offsets.
LENGTHS = [(5, 2, 7), (1, 3), (1, 2), (4, 4), (6,), (3, 0, 2)]


def position_ids(lengths):
    return [100 * row + torch.arange(4 * n).reshape(4, n) for row, n in enumerate(lengths)]


def from_list(rows):
    ids = verl_tensordicts.nested_tensor_from_tensor_list(rows)
    return TensorDict(position_ids=ids, batch_size=[len(rows)])


def collated(rows):
    collate = COLLATORS["SFTTensorCollator"](COLLATORS["DatasetPadMode"].NO_PADDING)
    return TensorDict(collate([{"position_ids": row} for row in rows]), batch_size=[len(rows)])


def sent_and_fixed(rows):
    batch = pickle.loads(pickle.dumps(from_list(rows).consolidate()))
    verl_tensordicts.maybe_fix_3d_position_ids(batch)
    return batch


def plain(rows):
    offsets = torch.tensor([0] + [row.shape[1] for row in rows]).cumsum(0)
    ids = torch.nested.nested_tensor_from_jagged(torch.cat(rows, 1), offsets, jagged_dim=2)
    return TensorDict(position_ids=ids, batch_size=[len(rows)])


pytestmark = pytest.mark.parametrize("lengths", LENGTHS, ids=str)
builders = pytest.mark.parametrize("build", [from_list, collated, sent_and_fixed])


@builders
def test_a_batch_is_the_rows_that_went_in(build, lengths):
    rows = position_ids(lengths)
    assert verdict(build(rows), plain(rows))
    assert verdict(build(rows)["position_ids"], rows, check_types=False)
    assert eqreg.fingerprint(build(rows)) == eqreg.fingerprint(plain(rows))


@builders
def test_every_cell_counts(build, lengths):
    batch = build(position_ids(lengths))
    for number, length in enumerate(lengths):
        for cell in range(4 * length):
            rows = position_ids(lengths)
            rows[number].view(-1)[cell] += 1
            assert findings(batch, build(rows)) == [(f"position_ids[{number}]", "value")]
            assert eqreg.fingerprint(batch) != eqreg.fingerprint(build(rows))


@builders
def test_chunk_concat_and_union_keep_the_rows(build, lengths):
    rows = position_ids(lengths)
    pieces = chunk(build(rows), 2)
    kept = [row for piece in pieces if len(piece) for row in piece["position_ids"].unbind()]
    assert verdict(kept, rows)
    assert verdict(list(concat([*pieces, build(rows)])["position_ids"].unbind()), rows * 2)
    assert verdict(list(union(build(rows), plain(rows))["position_ids"].unbind()), rows)
    with pytest.raises(eqreg.MismatchError):
        union(build(rows), build([row + 1 for row in rows]))


def test_an_axis_that_the_offsets_do_not_fit_is_refused(lengths):
    """torch takes rows of one shape to be ragged in their first axis, and verl then moves it."""
    batches = []
    for last in (0, 1):
        rows = position_ids([20 * len(lengths)] * len(lengths))
        rows[-1][-1, -1] = last
        ids = torch.nested.as_nested_tensor(rows, layout=torch.jagged)
        batches.append(TensorDict(position_ids=ids, batch_size=[len(rows)]))
        verl_tensordicts.maybe_fix_3d_position_ids(batches[-1])
    with pytest.raises(eqreg.ComparisonError, match="ragged axis"):
        eqreg.equal(*batches)
