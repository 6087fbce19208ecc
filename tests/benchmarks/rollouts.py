"""Samples from pretrained models as an inference engine does, and scores as a trainer does."""

import copy
from functools import cache
from typing import NamedTuple

import torch
import transformers

OPEN = [
    "The meaning of life is", "In 1969, the first", "def fibonacci(n):", "Dear Sir,",
    "To bake bread, you first need to", "The capital of France", "Once upon a time there was a",
    "Q: What is 17 + 25? A:", "Scientists have found that", "My favourite", "The court ruled on",
    "import numpy as np\n", "Yesterday the match ended", "Water boils when", "She opened the door",
    "A prime number is",
]  # fmt: skip
# A model that has seen a pattern is nearly sure of each next token.
PATTERNS = [
    "1, 2, 3, 4, 5, 6, 7,", "a b c d e f g h i j", "red blue red blue red blue red blue red",
    "Monday, Tuesday, Wednesday, Thursday,", "1990 1991 1992 1993 1994", "ha ha ha ha ha ha ha",
    "January, February, March, April,", "I am here. I am here. I am here. I am",
]  # fmt: skip


class Run(NamedTuple):
    model: str
    seed: int
    rows: int
    tokens: int
    temperature: float = 1.0
    top_p: float = 1.0
    is_confident: bool = False
    stale_by: float = 3e-5


def in_bfloat16(model):
    """Copy a model to bfloat16. Its products add up in float32 and are rounded, as on a GPU.

    Most CPUs have no bfloat16 instructions, and would take ten times as long.
    """
    half = copy.deepcopy(model)
    for parameter in half.parameters():
        parameter.data = parameter.data.bfloat16()
    for module in half.modules():
        if isinstance(module, (torch.nn.Linear, transformers.pytorch_utils.Conv1D)):
            for name, parameter in list(module.named_parameters()):
                setattr(module, name, torch.nn.Parameter(parameter.float()))
            module.register_forward_pre_hook(lambda _, inputs: inputs[0].float())
            module.register_forward_hook(lambda _, __, output: output.bfloat16())
    return half


@cache
def load(name):
    """Give the tokenizer, the model in both dtypes, and the signs of a policy gradient."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    half = in_bfloat16(model)
    for advantage, text in ((1, " ".join(OPEN[:4])), (-1, " ".join(OPEN[4:8]))):
        ids = tokenizer(text, return_tensors="pt").input_ids
        (advantage * model(ids, labels=ids).loss).backward()
    signs = {key: each.grad.sign().to(torch.int8) for key, each in model.named_parameters()}
    model.zero_grad()
    return tokenizer, model, half, signs


def positions(mask):
    return (mask.cumsum(1) - 1).clamp(min=0)


def cut(logits, top_p):
    """Leave the likeliest tokens that together have a probability of `top_p`."""
    if top_p == 1:
        return logits
    return transformers.TopPLogitsWarper(top_p)(None, logits.flatten(0, -2)).view_as(logits)


def decode(model, ids, mask, run):
    """Sample token by token with a cache. Give all the ids, their mask, and each step's logits."""
    past, fresh, steps = None, ids, []
    for _ in range(run.tokens):
        places = positions(mask)[:, -fresh.shape[1] :]
        output = model(
            fresh, attention_mask=mask, position_ids=places, past_key_values=past, logits_to_keep=1
        )
        past, logits = output.past_key_values, output.logits[:, -1]
        sums = cut(logits.float() / run.temperature, run.top_p).softmax(-1).cumsum(-1)
        fresh = torch.searchsorted(sums, torch.rand(len(ids), 1) * sums[:, -1:])
        ids, mask = torch.cat([ids, fresh], 1), torch.cat([mask, torch.ones_like(fresh)], 1)
        steps.append(logits)
    return ids, mask, torch.stack(steps, 1)


def sample(run):
    """Give a run's tokens, the engine's logits, and those of trainers with and without faults."""
    tokenizer, model, half, signs = load(run.model)
    torch.manual_seed(run.seed)
    texts = PATTERNS if run.is_confident else OPEN
    order = torch.randperm(len(texts)).repeat(run.rows)[: run.rows]
    prompts = tokenizer([texts[each] for each in order], padding=True, return_tensors="pt")
    padded = prompts.attention_mask.sum(1).argsort()[: max(1, run.rows // 8)]

    def score(model, rows=slice(None), sees_padding=False, weights=None):
        inputs = {
            "input_ids": ids[rows, :-1],
            "attention_mask": mask[rows, :-1] | sees_padding,
            "position_ids": positions(mask)[rows, :-1],
            "logits_to_keep": run.tokens,
        }
        return torch.func.functional_call(model, weights or {}, kwargs=inputs).logits

    def after_a_step(rate):
        """Adam's first step moves every weight by the learning rate."""
        return {key: each - rate * signs[key] for key, each in model.named_parameters()}

    with torch.no_grad():
        ids, mask, engine = decode(half, prompts.input_ids, prompts.attention_mask, run)
        return {
            "tokens": ids[:, -run.tokens :],
            "engine": engine,
            "float32": score(model),
            "bfloat16": score(half),
            "stale": score(model, weights=after_a_step(run.stale_by)),
            "staler": score(model, weights=after_a_step(10 * run.stale_by)),
            "padded_rows": padded,
            "padded": score(model, padded, sees_padding=True),
        }


def cached(run, folder, compute=None, suffix=".pt"):
    """Sample a run, or compute something of it, unless the folder has the result."""
    file = folder / ("-".join(map(str, run)).replace("/", "-") + suffix)
    if not file.exists():
        torch.save(compute() if compute else sample(run), file)
    return torch.load(file, mmap=True)


MODELS = [
    "distilbert/distilgpt2",
    "HuggingFaceTB/SmolLM2-135M",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
]
SETTINGS = [
    {"rows": 16, "tokens": 32},
    {"rows": 8, "tokens": 48, "temperature": 0.7, "is_confident": True, "stale_by": 1e-4},
    {"rows": 8, "tokens": 40, "top_p": 0.9, "stale_by": 1e-4},
    {"rows": 32, "tokens": 16, "temperature": 0.7, "stale_by": 1e-5},
    {"rows": 4, "tokens": 128, "temperature": 0.85},
    {"rows": 8, "tokens": 48, "is_confident": True},
]
RUNS = [Run(model, seed, **each) for seed, each in enumerate(SETTINGS) for model in MODELS]
# No bound was set by these.
HELD_OUT = [
    Run("openai-community/gpt2", 10, rows=12, tokens=32),
    Run(MODELS[2], 11, rows=8, tokens=48, temperature=0.6, top_p=0.95),
    Run(MODELS[0], 12, rows=2, tokens=160, stale_by=1e-4),
    Run(MODELS[1], 13, rows=48, tokens=8, stale_by=1e-4),
    Run("openai-community/gpt2", 14, rows=8, tokens=32, temperature=0.8, is_confident=True),
    Run(MODELS[2], 15, rows=16, tokens=24, temperature=1.2),
]
