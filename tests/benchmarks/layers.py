"""Runs diff_layers on pretrained models, with and without planted bugs. It downloads 0.7 GB.

python -m tests.benchmarks.layers [part of a model's name, port or experts]
"""

import copy
import sys
from contextlib import contextmanager
from unittest import mock

import torch
import transformers
from torch import nn

from eqreg_torch import diff_layers

TEXTS = [
    "The quick brown fox jumps over the lazy dog, and then it runs into the woods to rest.",
    "Two models should give the same logits.",
]


@contextmanager
def weights(module, change):
    before = module.weight.data
    module.weight.data = change(before.clone())
    yield
    module.weight.data = before


def around(module, wrapper):
    """Replace a module's forward by ``wrapper(forward, *args, **kwargs)``."""
    forward = module.forward
    return mock.patch.object(module, "forward", lambda *a, **k: wrapper(forward, *a, **k))


def scale(attention):
    return mock.patch.object(attention, "scaling", attention.scaling * 1.1)


def no_mask(attention):
    return around(attention, lambda forward, *a, **k: forward(*a, **k | {"attention_mask": None}))


def eps(norm):
    return mock.patch.object(norm, "eps" if hasattr(norm, "eps") else "variance_epsilon", 1e-2)


def relu(activation):
    return mock.patch.object(activation, "forward", torch.relu)


def other_gelu(activation):
    form = "none" if "New" in type(activation).__name__ else "tanh"
    return mock.patch.object(
        activation, "forward", lambda x: torch.nn.functional.gelu(x, approximate=form)
    )


def swapped_halves(linear):
    return weights(linear, lambda weight: weight.roll(len(weight) // 2, 0))


def residual(block):
    return around(block, lambda forward, x, *a, **k: forward(x, *a, **k) - 0.1 * x)


def rotary_base(rotary):
    return mock.patch.dict(rotary._buffers, inv_freq=rotary.inv_freq**0.8)


def rotary_sign(attention):
    def wrapper(forward, position_embeddings, **kwargs):
        cos, sin = position_embeddings
        return forward(position_embeddings=(cos, -sin), **kwargs)

    return around(attention, wrapper)


def gradient(module):
    return around(module, lambda forward, x: forward(x.detach() + 0.8 * (x - x.detach())))


MODELS = {
    "distilbert/distilgpt2": {
        scale: "transformer.h.3.attn",
        no_mask: "transformer.h.2.attn",
        eps: "transformer.h.0.ln_1",
        relu: "transformer.h.4.mlp.act",
        other_gelu: "transformer.h.1.mlp.act",
        swapped_halves: "transformer.h.5.attn.c_proj",
        residual: "transformer.h.2",
        gradient: "transformer.h.3.mlp.act",
    },
    "sentence-transformers/all-MiniLM-L6-v2": {
        scale: "encoder.layer.3.attention.self",
        no_mask: "encoder.layer.2.attention.self",
        eps: "embeddings.LayerNorm",
        relu: "encoder.layer.4.intermediate.intermediate_act_fn",
        other_gelu: "encoder.layer.1.intermediate.intermediate_act_fn",
        swapped_halves: "encoder.layer.5.attention.self.key",
        residual: "encoder.layer.2",
        gradient: "encoder.layer.3.intermediate.intermediate_act_fn",
    },
    "HuggingFaceTB/SmolLM2-135M-Instruct": {
        scale: "model.layers.13.self_attn",
        no_mask: "model.layers.7.self_attn",
        eps: "model.layers.0.input_layernorm",
        relu: "model.layers.20.mlp.act_fn",
        swapped_halves: "model.layers.29.self_attn.k_proj",
        residual: "model.layers.15",
        rotary_base: "model.rotary_emb",
        rotary_sign: "model.layers.9.self_attn",
        gradient: "model.layers.3.mlp.act_fn",
    },
}


def report(title, found, dtype, holder=None):
    rows = [row for row in found.stats if holder in (None, row.path[0])]
    # A gradient that is all rounding, as that of a key's bias, passes by its size.
    worst = max((row for row in rows if row.mismatches), key=lambda row: row.rel_l2)
    right = found.culprits == ([holder] if holder else [])
    verdict = "right" if right else f"WRONG, blames {found.culprits[:4]}"
    print(
        f"  {title:<16}{worst.rel_l2 / torch.finfo(dtype).eps:>12,.2f} eps  {verdict}  {worst.path}"
    )


def try_model(name, bugs):
    cls = transformers.AutoModel if "MiniLM" in name else transformers.AutoModelForCausalLM
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    inputs = tokenizer(TEXTS, padding=True, return_tensors="pt")
    reference = cls.from_pretrained(name, dtype=torch.float32, attn_implementation="eager")
    for dtype in (torch.float32, torch.bfloat16):
        candidate = cls.from_pretrained(name, dtype=dtype, attn_implementation="sdpa")
        print(f"{name}: eager float32 against SDPA {dtype}, {tuple(inputs.input_ids.shape)} tokens")

        def compare(backward, candidate=candidate):
            return diff_layers(
                reference, candidate, kwargs=inputs, where=inputs.attention_mask, backward=backward
            )

        report("no bug", compare(False), dtype)
        report("no bug, backward", compare(True), dtype)
        for bug, holder in bugs.items():
            with bug(candidate.get_submodule(holder)):
                report(bug.__name__, compare(bug is gradient), dtype, holder)


class PortedBlock(nn.Module):
    """A block of GPT-2 as it is often written anew: other names, Linear, and unfused q, k and v."""

    def __init__(self, block):
        super().__init__()
        attention, mlp = block.attn, block.mlp
        self.norm1, self.norm2 = copy.deepcopy((block.ln_1, block.ln_2))
        parts = zip(
            attention.c_attn.weight.chunk(3, 1), attention.c_attn.bias.chunk(3), strict=True
        )
        self.mixer = Mixer(
            *(linear(*part) for part in parts), linear(*attention.c_proj.parameters())
        )
        up, down = (linear(*each.parameters()) for each in (mlp.c_fc, mlp.c_proj))
        self.ffn = nn.Sequential(up, nn.GELU("tanh"), down)

    def forward(self, x):
        x = x + self.mixer(self.norm1(x))
        return x + self.ffn(self.norm2(x))


class Mixer(nn.Module):
    def __init__(self, *projections):
        super().__init__()
        self.q, self.k, self.v, self.out = projections
        self.scaling = 64**-0.5

    def forward(self, x):
        heads = (f(x).unflatten(-1, (-1, 64)).transpose(1, 2) for f in (self.q, self.k, self.v))
        mixed = nn.functional.scaled_dot_product_attention(
            *heads, is_causal=True, scale=self.scaling
        )
        return self.out(mixed.transpose(1, 2).flatten(2))


class Port(nn.Module):
    def __init__(self, gpt):
        super().__init__()
        self.tokens, self.places, self.norm = copy.deepcopy((gpt.wte, gpt.wpe, gpt.ln_f))
        self.blocks = nn.ModuleList(map(PortedBlock, gpt.h))

    def forward(self, ids):
        x = self.tokens(ids) + self.places(torch.arange(ids.shape[1])[None])
        for block in self.blocks:
            x = block(x)
        return self.norm(x)


def linear(weight, bias):
    made = nn.Linear(*weight.shape, device="meta")
    made.weight, made.bias = (
        nn.Parameter(x.detach().contiguous().clone()) for x in (weight.T, bias)
    )
    return made


def reordered(*order):
    return lambda port: mock.patch.dict(
        port._modules, blocks=nn.ModuleList(port.blocks[n] for n in order)
    )


def dead_token(module):
    return around(module, lambda forward, x: forward(x).index_fill(1, torch.tensor(-1), 0))


PORT_BUGS = [
    ("scale", scale, "blocks.3.mixer"),
    ("eps", eps, "blocks.0.norm1"),
    ("relu", relu, "blocks.4.ffn.1"),
    ("swapped_halves", swapped_halves, "blocks.5.mixer.out"),
    ("residual", residual, "blocks.2"),
    ("dead_token", dead_token, "blocks.1.ffn.2"),
    ("missing", reordered(0, 1, 3, 4, 5), ""),
    ("swapped", reordered(0, 1, 3, 2, 4, 5), ""),
]


def try_port():
    name = "distilbert/distilgpt2"
    ids = transformers.AutoTokenizer.from_pretrained(name)(TEXTS[0], return_tensors="pt").input_ids
    reference = transformers.AutoModel.from_pretrained(name, use_cache=False)
    for dtype in (torch.float32, torch.bfloat16):
        port = Port(reference).to(dtype)
        print(f"{name} against a port in {dtype}, with no names given")
        report("no bug", diff_layers(reference, port, ids), dtype)
        for title, bug, holder in PORT_BUGS:
            with bug(port.get_submodule(holder)):
                found = diff_layers(reference, port, ids)
            is_right = found.culprits == [holder] and (holder or title in str(found))
            print(f"  {title:<16}{'right' if is_right else f'WRONG, {found}'}")


def try_experts(seeds=range(10)):
    sizes = {"hidden_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2}
    experts = {"num_experts": 32, "num_experts_per_tok": 4, "moe_intermediate_size": 32}
    config = transformers.Qwen3MoeConfig(
        **sizes, **experts, vocab_size=256, num_hidden_layers=2, initializer_range=0.08
    )
    flagged = 0
    for seed in seeds:
        torch.manual_seed(seed)
        model = transformers.Qwen3MoeForCausalLM(config).eval()
        tokens = torch.randint(256, (3, 48))
        flagged += bool(diff_layers(model, copy.deepcopy(model).bfloat16(), tokens))
    print(f"clean mixtures of experts in bfloat16: {flagged} of {len(seeds)} flagged")


if __name__ == "__main__":
    transformers.logging.disable_progress_bar()
    for name, bugs in MODELS.items():
        if "".join(sys.argv[1:2]) in name:
            try_model(name, bugs)
    for name, trial in ("experts", try_experts), ("port", try_port):
        if "".join(sys.argv[1:2]) in name:
            trial()
