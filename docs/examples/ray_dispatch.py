"""Scores a batch on two Ray actors, then compares two results without fetching them."""

import torch
from local_ray import local_ray
from tensordict import TensorDict

from eqreg_ray import diff_refs, dispatch


class Scorer:
    """Stands for a reward model."""

    def score(self, batch, scale):
        totals = [row.sum() * scale for row in batch["ids"].unbind()]
        return TensorDict({"score": torch.stack(totals)}, batch.batch_size)


with local_ray() as ray:
    rows = [torch.arange(length) for length in (2, 5, 3)]
    batch = TensorDict({"ids": torch.nested.nested_tensor(rows, layout=torch.jagged)}, [3])
    left, right = (ray.remote(Scorer).remote() for _ in range(2))
    print(dispatch([left.score, right.score], batch, scale=2)["score"].tolist())
    print(diff_refs(left.score.remote(batch, 2), right.score.remote(batch, 3)))
