"""`match` on conversions between tiny real models. Each conversion keeps the model's output."""

import pytest

import eqreg

torch = pytest.importorskip("torch")
pytest.importorskip("eqreg_torch")
transformers = pytest.importorskip("transformers")

SIZES = {
    "vocab_size": 96,
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "pad_token_id": 0,
    "eos_token_id": 1,
    "tie_word_embeddings": False,
    "rms_norm_eps": 1e-6,
}
TOKENS = torch.arange(2, 10)[None]


def trained(model, seed=0):
    """Move every parameter, as training would: a new model's norms and biases are all alike."""
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(torch.randn(parameter.shape, generator=generator) / 20)
    return model.eval()


def llama(seed=0):
    torch.manual_seed(seed)
    return trained(transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES)), seed)


def names(paths):
    return [".".join(map(str, path)) for path in paths]


def to_phi3(state, order="qkv"):
    state = dict(state)
    for n in range(SIZES["num_hidden_layers"]):
        for block, parts, fused in (
            ("self_attn", order, "qkv"),
            ("mlp", ("gate", "up"), "gate_up"),
        ):
            prefix = f"model.layers.{n}.{block}"
            pieces = [state.pop(f"{prefix}.{part}_proj.weight") for part in parts]
            state[f"{prefix}.{fused}_proj.weight"] = torch.cat(pieces)
    return state


def in_bfloat16(state):
    return {name: tensor.bfloat16() for name, tensor in state.items()}


def test_llama_to_phi3_and_back(cli):
    model, later = llama(), llama(1).state_dict()
    phi3 = transformers.Phi3ForCausalLM(transformers.Phi3Config(**SIZES)).eval()
    phi3.load_state_dict(to_phi3(model.state_dict()))
    eqreg.assert_close(phi3(TOKENS).logits, model(TOKENS).logits)
    model.save_pretrained("llama", max_shard_size="100KB")
    phi3.bfloat16().save_pretrained("phi3")
    status, text = cli("match", "llama", "phi3")
    assert status == 0, text
    assert "qkv_proj.weight = cat(q_proj.weight, k_proj.weight, v_proj.weight).to(bfloat16)" in text
    eqreg.assert_equal(eqreg.match("llama", "phi3").apply(later), in_bfloat16(to_phi3(later)))
    back = eqreg.match(to_phi3(model.state_dict()), model.state_dict())
    assert back.ok, back
    eqreg.assert_equal(back.apply(to_phi3(later)), later)


def test_k_and_v_swapped():
    state = llama().state_dict()
    swapped, name = to_phi3(state, "qvk"), "model.layers.1.self_attn.qkv_proj.weight"
    assert "cat(q_proj.weight, v_proj.weight, k_proj.weight)" in str(eqreg.match(state, swapped))
    assert names(eqreg.match(state, to_phi3(state) | {name: swapped[name]}).odd) == [name]


def test_the_norms_of_a_new_model_are_ambiguous():
    state = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES)).state_dict()
    found = eqreg.match(state, to_phi3(state))
    assert sorted(names(found.ambiguous)) == sorted(name for name in state if "norm" in name)
    assert (found.unexplained, found.unused, found.odd) == ([], [], [])
    later = llama(1).state_dict()
    eqreg.assert_equal(found.apply(later), to_phi3(later))


def test_a_module_is_as_good_as_its_state_dict():
    model = llama()
    found = eqreg.match(model, to_phi3(model.state_dict()), ignore="**.rotary_emb")
    assert found.ok, found
    eqreg.assert_equal(found.apply(model.state_dict()), to_phi3(model.state_dict()))


def test_a_tensor_that_cannot_be_read_does_not_pass():
    state = torch.nn.Linear(4, 3).state_dict()
    vast = torch.sparse_coo_tensor([[0], [1]], [1.0], (10**6, 10**6), check_invariants=True)
    found = eqreg.match(state, state | {"meta": torch.empty(3, device="meta"), "vast": vast})
    assert names(found.unexplained) == ["meta", "vast"]


def gpt2_as_linear(state):
    target = {}
    for name, tensor in state.items():
        tensor = tensor.T if ".c_" in name and tensor.ndim == 2 else tensor  # noqa: PLW2901
        if "c_attn" in name:
            target |= zip([name.replace("c_attn", x) for x in "qkv"], tensor.chunk(3), strict=True)
        else:
            target[name] = tensor
    return target


def test_gpt2_conv1d_to_linear():
    config = transformers.GPT2Config(vocab_size=96, n_positions=16, n_embd=32, n_layer=3, n_head=4)
    state, later = (trained(transformers.GPT2Model(config), seed).state_dict() for seed in (0, 1))
    target = in_bfloat16(gpt2_as_linear(state))
    found = eqreg.match(state, target)
    assert found.ok, found
    assert "h.*.attn.k.weight = c_attn.weight[:, 32:64].T.to(bfloat16)" in str(found)
    eqreg.assert_equal(found.apply(later), in_bfloat16(gpt2_as_linear(later)))
    square = "h.2.attn.c_proj.weight"
    assert names(eqreg.match(state, target | {square: target[square].T}).odd) == [square]


def test_experts_that_transformers_stacks(tmp_path):
    """It saves each expert apart, and stacks them when it loads."""
    config = transformers.MixtralConfig(**SIZES, num_local_experts=4)
    models = [trained(transformers.MixtralForCausalLM(config), seed) for seed in (0, 1)]
    for name, model in zip(("now", "later"), models, strict=True):
        model.save_pretrained(tmp_path / name)
    state, later = (model.state_dict() for model in models)
    found = eqreg.match(tmp_path / "now", state)
    assert found.ok, found
    assert "stack(cat(experts.{e}.w1.weight, experts.{e}.w3.weight) for e in range(4))" in str(
        found
    )
    eqreg.assert_equal(found.apply(tmp_path / "later"), later)
    apart = eqreg.match(state, tmp_path / "now")
    assert apart.ok, apart
    assert "w3.weight = gate_up_proj[*, 64:128]" in str(apart)
    eqreg.assert_equal(apart.apply(later), eqreg.load(tmp_path / "later"))
    name = "model.layers.1.mlp.experts.down_proj"
    for wrong in (state[name].mT, state[name][[0, 2, 1, 3]]):
        assert names(eqreg.match(tmp_path / "now", state | {name: wrong}).odd) == [name]


def to_flax(state):
    jnp = pytest.importorskip("jax.numpy")
    x = {name: jnp.asarray(tensor.numpy()) for name, tensor in state.items()}
    kernels = {
        "Conv_0": x["0.weight"].transpose(2, 3, 1, 0),
        "Conv_1": x["2.weight"].transpose(2, 3, 1, 0),
        "Conv_2": x["4.weight"].transpose(2, 3, 1, 0),
        "Dense_0": x["6.weight"].reshape(16, 8, 2, 2).transpose(2, 3, 1, 0).reshape(32, 16),
        "Dense_1": x["8.weight"].T,
        "Dense_2": x["10.weight"].T,
    }
    layers = enumerate(kernels.items())
    return {"params": {k: {"kernel": w, "bias": x[f"{2 * n}.bias"]} for n, (k, w) in layers}}


def test_torch_to_flax():
    pytest.importorskip("eqreg_jax")
    linen, nn = pytest.importorskip("flax.linen"), torch.nn

    class Net(linen.Module):
        @linen.compact
        def __call__(self, x):
            for _ in range(2):
                x = linen.relu(linen.Conv(8, (3, 3), padding="VALID")(x))
            x = linen.Conv(8, (3, 3), padding="VALID")(x).reshape(len(x), -1)
            for _ in range(2):
                x = linen.relu(linen.Dense(16)(x))
            return linen.Dense(5)(x)

    def net():
        convolutions = (
            nn.Conv2d(3, 8, 3),
            nn.ReLU(),
            nn.Conv2d(8, 8, 3),
            nn.ReLU(),
            nn.Conv2d(8, 8, 3),
        )
        head = nn.Linear(32, 16), nn.ReLU(), nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 5)
        return nn.Sequential(*convolutions, nn.Flatten(), *head)

    torch.manual_seed(0)
    model, later, image = net(), net().state_dict(), torch.rand(1, 3, 8, 8)
    variables = to_flax(model.state_dict())
    output = Net().apply(variables, image.permute(0, 2, 3, 1).numpy())
    eqreg.assert_close(output, model(image), check_types=False)
    found = eqreg.match(model, variables)
    assert found.ok, found
    eqreg.assert_equal(found.apply(later), to_flax(later))
    for layer, axes in (("Conv_1", (0, 1)), ("Conv_2", (2, 3)), ("Dense_1", (0, 1))):
        wrong = to_flax(model.state_dict())
        wrong["params"][layer]["kernel"] = wrong["params"][layer]["kernel"].swapaxes(*axes)
        assert f"params.{layer}.kernel" in names(eqreg.match(model, wrong).odd)


def write_gguf(path, state, kind, unpermuted=()):
    """Convert as llama.cpp does: q and k go back to pairs, and vectors stay float32."""
    gguf = pytest.importorskip("gguf")
    pytest.importorskip("eqreg_llm")
    renaming = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, SIZES["num_hidden_layers"])
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(SIZES["num_hidden_layers"])
    writer.add_token_scores([0.5, 0.25])
    for old, tensor in state.items():
        name, values = renaming.get_name(old, (".weight",)), tensor.numpy()
        heads = {"q_proj": 4, "k_proj": 2}.get(old.split(".")[-2])
        if heads and name not in unpermuted:
            values = values.reshape(heads, 2, -1, 64).swapaxes(1, 2).reshape(values.shape)
        own = gguf.GGMLQuantizationType[kind if values.ndim > 1 else "F32"]
        writer.add_tensor(name, gguf.quantize(values, own), raw_dtype=own)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.mark.parametrize(
    ("kind", "flags"),
    [("F16", []), ("BF16", []), ("Q8_0", ["--rel-l2", "0.01"]), ("Q4_0", ["--rel-l2", "0.12"])],
)
def test_safetensors_to_gguf(cli, kind, flags):
    model, name = llama(), "blk.1.attn_k.weight"
    model.save_pretrained("llama")
    write_gguf("right.gguf", model.state_dict(), kind)
    write_gguf("wrong.gguf", model.state_dict(), kind, unpermuted=[name])
    status, text = cli("match", "llama", "right.gguf", *flags)
    assert status == 0, text
    assert "blk.*.attn_q.weight = rotary_pairs(q_proj.weight, heads=4)" in text
    status, text = cli("match", "llama", "wrong.gguf", *flags)
    assert (status, "1 odd\n" in text, f"odd:\n  {name}" in text) == (1, True, True), text
    if flags:
        assert cli("match", "llama", "right.gguf")[0] == 1
    else:
        write_gguf("later.gguf", later := llama(1).state_dict(), kind)
        made = eqreg.match("llama", "right.gguf").apply(later)
        eqreg.assert_equal(made, eqreg.load("later.gguf"), ignore="__metadata__")


def test_a_snapshot_is_as_good_as_its_value(tmp_path):
    state = in_bfloat16(llama().state_dict())
    eqreg.save(state, tmp_path / "llama.eqreg")
    found = eqreg.match(tmp_path / "llama.eqreg", to_phi3(state))
    assert found.ok, found
    assert eqreg.match(to_phi3(state), tmp_path / "llama.eqreg").ok
