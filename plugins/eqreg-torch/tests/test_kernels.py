"""The Triton kernels against the reference.

Without a GPU they run in Triton's interpreter, which must be chosen before Triton is imported. So
one test then runs the others in a process of their own.
"""

import dataclasses
import math
import os
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import eqreg
from eqreg_torch import _devices
from eqreg_torch._tensors import Tensors
from eqreg_torch._word_sums import Piece, row_major_steps, sum_in_blocks
from tests.strategies import borderline_numbers, reference
from tests.support import ROOT, run, seeded

pytest.importorskip("triton")

from eqreg_torch._gpu import failure, launch, scans, sums, values

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE = "cuda" if torch.cuda.is_available() and not INTERPRETED else "cpu"
FLOATS = [torch.float32, torch.bfloat16, torch.float16, torch.float64, torch.float8_e4m3fn]
FEW = settings(seeded, max_examples=seeded.max_examples // 4)


class ByKernels(Tensors):
    def _is_on_gpu(self, tensor):
        return tensor.device.type == DEVICE


class ByReference(Tensors):
    def _is_on_gpu(self, tensor):
        return False


def registry_of(comparator):
    registry = eqreg.Registry()
    registry.register(torch.Tensor, comparator)
    registry.register("torch.nested._internal.nested_tensor.NestedTensor", comparator)
    return registry


KERNELS, REFERENCE = registry_of(ByKernels()), registry_of(ByReference())


@pytest.fixture(autouse=True)
def quicker_interpreter(monkeypatch):
    """Triton patches its language anew for each call inside a kernel, which is most of its time."""
    if INTERPRETED:
        from triton.runtime.interpreter import InterpretedFunction

        patching, patched = InterpretedFunction.__call__, set()

        def call(function, *arguments, **keywords):
            if function in patched:
                return function.rewrite()(*arguments, **keywords)
            patched.add(function)
            return patching(function, *arguments, **keywords)

        monkeypatch.setattr(InterpretedFunction, "__call__", call)


@pytest.fixture(autouse=True)
def kernels_for_any_size(monkeypatch):
    monkeypatch.setattr(_devices, "_WORTH_A_KERNEL", 1)
    monkeypatch.setattr(failure, "_failures", [])


@pytest.fixture
def left_undone(monkeypatch):
    """Collect the scans that the kernels hand back, or the reference could stand in unseen."""
    undone = []

    def if_identical(scan):
        undone.append(scan)

    monkeypatch.setattr(_devices, "_if_identical", if_identical)
    return undone


def assert_as_the_reference(a, b, **options):
    """Hold the verdict, the report and the statistics to those that the host gives."""
    options["check_dtype"] = False
    expected = eqreg.stats(a, b, **options, registry=REFERENCE)
    assert eqreg.equal(a, b, **options, registry=KERNELS) is not bool(expected.diff)
    assert eqreg.diff(a, b, **options, registry=KERNELS) == eqreg.diff(
        a, b, **options, registry=REFERENCE
    )
    found = eqreg.stats(a, b, **options, registry=KERNELS)
    assert found.diff == expected.diff
    rows = [list(map(dataclasses.asdict, each)) for each in (found, expected)]
    # Where a sum cancels, its error is relative to the terms.
    largest = min(1e300, max(row.max_abs for row in expected))
    at = {"[*].bias": {"atol": 1e-9 * largest}, "[*].cosine": {"atol": 1e-9}}
    eqreg.assert_close(*rows, rtol=1e-6, atol=0, at=at, check_types=False)


def noise(shape, dtype=torch.float32, seed=0):
    rng = torch.Generator().manual_seed(seed)
    if dtype.is_floating_point:
        return torch.randn(shape, generator=rng).to(dtype).to(DEVICE)
    return torch.randint(0, 2 if dtype is torch.bool else 9, shape, generator=rng).to(DEVICE, dtype)


def near(tensor):
    """Move most values a little, and some a lot."""
    other = tensor.double() * (1 + 0.01 * noise(tensor.shape, seed=1))
    return torch.where(noise(tensor.shape, seed=2) > 2, other + 1, other).to(tensor.dtype)


def specials(dtype):
    limits = torch.finfo(dtype)
    extremes = [limits.max, limits.tiny, limits.tiny * limits.eps]
    if dtype is torch.float64:
        extremes = [1e100, 1e-100]
    positive = torch.tensor([0, 1, 1.5, math.inf, math.nan, *extremes], dtype=torch.float64)
    return torch.cat([positive, -positive]).to(dtype).to(DEVICE)


@pytest.mark.skipif(INTERPRETED or DEVICE == "cuda", reason="the kernels run in this process")
def test_the_kernels_in_the_interpreter():
    command = [sys.executable, "-m", "pytest", "-q", f"{__file__}::TestKernels"]
    assert "skipped" not in run(*command, cwd=ROOT, TRITON_INTERPRET=1).stdout


@pytest.mark.skipif(not INTERPRETED and DEVICE == "cpu", reason="runs in the interpreter")
@pytest.mark.filterwarnings("error:eqreg reads GPU tensors")
class TestKernels:
    @pytest.mark.parametrize("dtype", [*FLOATS, torch.bool, torch.int8, torch.uint32, torch.int64])
    def test_dtypes(self, dtype, left_undone):
        a = noise((5, 48), dtype)
        b = near(a) if dtype.is_floating_point else noise((5, 48), dtype, seed=1)
        assert_as_the_reference([a, a], [a.clone(), b], rtol=0.01, atol=1e-3)
        assert not left_undone

    @pytest.mark.parametrize(
        ("left", "right", "options"),
        [
            *((dtype, dtype, {}) for dtype in FLOATS),
            (torch.float32, torch.float32, {"equal_nan": False, "rtol": 1.0}),
            (torch.bfloat16, torch.bfloat16, {"ulps": 64}),
            (torch.float64, torch.float64, {"ulps": 1 << 62}),
            (torch.float32, torch.float16, {"ulps": 1}),
            (torch.bfloat16, torch.float16, {"ulps": 1, "atol": 0.5}),
            (torch.float8_e5m2, torch.float64, {"ulps": 2}),
        ],
        ids=str,
    )
    def test_every_pair_of_special_values(self, left, right, options, left_undone):
        a, b = torch.broadcast_tensors(specials(left)[:, None], specials(right))
        assert_as_the_reference(a, b, **options)
        assert "rtol" in options or not left_undone

    @pytest.mark.parametrize(
        "view",
        [
            lambda x: x[0, 0, 0],
            lambda x: x.view(-1)[:5000],
            lambda x: x.view(-1)[1:2050],
            lambda x: x.view(-1)[::7],
            lambda x: x.view(40, 288),
            lambda x: x.view(-1, 3)[:300],
            lambda x: x[:, :3, 16:64],
            lambda x: x.permute(2, 0, 1)[:9],
            lambda x: x[:1, :, :1].expand(3, -1, 2),
            lambda x: x.view(2, 3, 4, 5, -1)[..., :3],
        ],
    )
    def test_strides(self, view, left_undone):
        a = noise((6, 12, 160))
        b = near(a)
        pairs = [(view(a), view(b)), (view(a), view(b).contiguous()), (view(a), view(a).clone())]
        for x, y in pairs[1:]:
            assert eqreg.equal(x, y, registry=KERNELS) is torch.equal(x, y)
        assert_as_the_reference(*pairs[0], rtol=0.02)
        assert not left_undone

    @pytest.mark.parametrize("locate", [False, True])
    def test_no_position_is_passed_over(self, locate, monkeypatch):
        monkeypatch.setattr(values, "_PROGRAMS", 9)  # So that each has several tiles.
        a = torch.zeros(17, 272, device=DEVICE)[:, :257]
        edges = [(row, column) for row in (0, 15, 16) for column in (0, 127, 128, 256)]
        changed = [a.clone() for _ in edges]
        for b, edge in zip(changed, edges, strict=True):
            b[edge] = 1
        rule = scans.Rule(0, 0, True, 0, None)
        tallies = scans.scan_all([eqreg.Scan(a, b, rule, locate=locate) for b in changed])
        assert [tally.mismatches for tally in tallies] == [1] * len(edges)
        assert not locate or [divmod(tally.first[0], 257) for tally in tallies] == edges

    def test_a_map_with_whole_tiles_in_its_cells(self, monkeypatch):
        monkeypatch.setattr(values, "_PROGRAMS", 3)
        a, b = (noise((40, 300), seed=seed) for seed in (0, 1))
        rule = scans.Rule(0, 0, True, 0, (23, -126))
        [tally] = scans.scan_all([eqreg.Scan(a, b, rule, None, True, True, (300, 20, 150))])
        gaps = (a.double() - b.double()).abs()
        assert tally.peaks.tolist() == gaps.view(2, 20, 2, 150).amax((1, 3)).tolist()
        assert tally.peak[0] == tally.largest[0] == gaps.argmax()

    @pytest.mark.parametrize(
        "prepare",
        [
            lambda keep: keep,
            lambda keep: keep[:, :, 0],
            lambda keep: keep[:, 0, 0].long(),
            lambda keep: keep[:, :, 1].cpu().numpy()[::-1],
            lambda keep: keep[0, 0, 0] | True,
        ],
    )
    def test_masks(self, prepare, left_undone):
        a, mask = noise((3, 4, 48)), prepare(noise((3, 4, 48), torch.bool))
        assert_as_the_reference(a, near(a), atol=0.01, at={"": {"where": mask}})
        shown = torch.tensor(np.array(mask.tolist()), device=DEVICE).bool()
        hidden = torch.where(shown.reshape(*shown.shape, *[1] * (3 - shown.dim())), a, math.nan)
        assert eqreg.equal(a, hidden, at={"": {"where": mask}}, registry=KERNELS)
        assert not left_undone

    @FEW
    @given(borderline_numbers())
    def test_values_at_the_edge_of_the_tolerance(self, example):
        a, b, options = example
        x, y = (torch.from_numpy(np.full(2, each)).to(DEVICE) for each in (a, b))
        found = eqreg.equal(x, y, **options, check_dtype=False, registry=KERNELS)
        assert found is reference(a.item(), b.item(), **options)

    @pytest.mark.parametrize(("rtol", "atol"), [(0.05, 0), (2**-4, 0), (0.1, 0.1), (0, 0.75)])
    def test_ties_are_settled_on_the_device(self, rtol, atol, left_undone):
        """Among coarse values, many gaps equal their allowance or miss it by a rounding error."""
        grid = torch.arange(-3, 61, device=DEVICE).bfloat16() / 4
        a, b = torch.broadcast_tensors(grid[:, None], grid)
        found, expected = (
            eqreg.diff(a, b, rtol=rtol, atol=atol, registry=each) for each in (KERNELS, REFERENCE)
        )
        assert found == expected
        assert not left_undone

    @pytest.mark.parametrize(
        ("a", "b", "options"),
        [
            (2**53, 2**53 + 1, {}),
            (2**53 + 1, 2**53 + 3, {"atol": 2}),
            (2**53 + 1, 2.0**53, {}),
            (2**53 + 1, math.nan, {}),
            (0, 2**60, {"atol": 2**60 - 1}),
            (1.7e308, -1.7e308, {"rtol": 2.0}),
            (1e-300, 2e-300, {}),
            (1j, 2j, {}),
        ],
    )
    def test_what_float64_cannot_settle_goes_to_the_reference(self, a, b, options, left_undone):
        x, y = (torch.from_numpy(np.array([each])).to(DEVICE) for each in (a, b))
        assert_as_the_reference(x, y, **options)
        assert left_undone

    def test_a_large_integer_is_not_taken_for_the_float_that_it_rounds_to(self):
        a = torch.tensor([2**53 + 1], device=DEVICE)
        assert not eqreg.equal(a, a.double(), check_dtype=False, registry=KERNELS)

    def test_a_jagged_tensor_is_one_job(self, left_undone):
        a, offsets = noise((40, 3)), torch.tensor([0, 7, 7, 40], device=DEVICE)
        x, y = (torch.nested.nested_tensor_from_jagged(each, offsets) for each in (a, near(a)))
        assert_as_the_reference(x, y, rtol=0.02, max_mismatch=0.01)
        assert not left_undone

    @pytest.mark.parametrize(
        "call",
        [eqreg.equal, eqreg.diff, eqreg.stats, lambda a, b, **rest: eqreg.checksums(a, **rest)],
    )
    def test_launches_and_waits_do_not_grow_with_the_nest(self, call, monkeypatch):
        def count(layers):
            a = [{"weight": noise((2, 48)), "bias": noise((48,))} for _ in range(layers)]
            b = [{name: each.clone() for name, each in layer.items()} for layer in a]
            call(a, b, registry=KERNELS)  # Each form is checked at its first use.
            events = []
            with monkeypatch.context() as patch:
                for module in (scans, sums):
                    for name in ("launch", "collect"):
                        patch.setattr(module, name, noting(events, getattr(launch, name)))
                for name in ("item", "tolist", "__bool__", "numpy"):
                    patch.setattr(torch.Tensor, name, noting(events, getattr(torch.Tensor, name)))
                patch.setattr(torch, "equal", noting(events, torch.equal))
                call(a, b, registry=KERNELS)
            return events

        events = count(1)
        assert events == count(6)
        assert events.count("launch") <= 2
        assert events.count("collect") == events.count("numpy") == 1

    def test_only_the_pairs_that_fail_are_located(self, monkeypatch, left_undone):
        a = [noise(shape) for shape in [(16, 3, 7, 7), (16, 4, 1, 1), (5, 16), (16,)]]
        b = [each * 1.000001 for each in a]
        forms, form_of = [], scans.form_of
        monkeypatch.setattr(scans, "form_of", lambda job: forms.append(form_of(job)) or forms[-1])
        eqreg.assert_close(a, b, registry=KERNELS)
        assert [(form.rank, form.aligned, form.locate) for form in {*forms}] == [(1, True, False)]
        b[2][4, 9] += 1
        assert eqreg.diff(a, b, rtol=1e-5, registry=KERNELS) == eqreg.diff(a, b, rtol=1e-5)
        assert [form.rank for form in forms if form.locate] == [2]
        assert not left_undone

    @pytest.mark.parametrize("where", [None, np.array([True, False, True])])
    def test_a_pair_that_passes_is_counted(self, where):
        a = noise((3, 48))
        scan = eqreg.Scan(a, a.clone(), scans.Rule(0, 0, True, 0, None), where, locate=True)
        assert _devices.Kernels(a.device).scan([scan]) == [
            eqreg.Tally(144 if where is None else 96)
        ]

    def test_scratch_memory_is_bounded(self, monkeypatch):
        monkeypatch.setattr(scans, "_MAX_ROUND_BYTES", 1000)
        a = [noise((4, 16), seed=seed) for seed in range(5)]
        rule = scans.Rule(0, 0, True, 0, (23, -126))
        work = [eqreg.Scan(x, x + 1, rule, None, True, True, (16, 1, 1)) for x in a]
        assert [sum(map(len, groups.values())) for groups in scans._rounds(work)] == [2, 2, 1]
        assert [tally.first[1] for tally in scans.scan_all(work)] == [x[0, 0].item() for x in a]

    def test_the_default_device_makes_no_difference(self, monkeypatch):
        monkeypatch.setattr(launch, "_trusted", set())
        a = noise((3, 16), torch.float8_e5m2fnuz)
        b, at = near(a), {"": {"where": np.array([True, False, True])}}
        expected = eqreg.diff(a, b, at=at), eqreg.checksums(a)
        with torch.device("meta"):
            found = eqreg.diff(a, b, at=at, registry=KERNELS), eqreg.checksums(a, registry=KERNELS)
        assert found == expected

    def test_a_kernel_that_fails_its_self_check_is_not_used(self, monkeypatch):
        monkeypatch.setattr(launch, "_trusted", set())
        monkeypatch.setattr(scans, "launch", lambda *arguments: launch.launch(*arguments).zero_())
        with pytest.warns(RuntimeWarning, match="self-check") as caught:
            verdicts = [
                eqreg.equal(noise((9,)), noise((9,), seed=n), registry=KERNELS) for n in (1, 0)
            ]
        assert verdicts == [False, True]
        assert len([each for each in caught if "eqreg" in str(each.message)]) == 1

    @pytest.mark.parametrize("shape", [(48,), (2, 48)])
    @pytest.mark.parametrize(
        "call", [eqreg.equal, eqreg.stats, lambda a, b, **rest: eqreg.checksums(a, **rest)]
    )
    def test_the_self_check_finds_a_loop_that_ends_early(self, call, shape, monkeypatch):
        def one_tile_each(tiles, *, serial):
            programs, firsts = values.share_out(tiles, serial=serial)
            programs[:, 2] = programs[:, 1] + 1
            return programs, firsts

        monkeypatch.setattr(launch, "_trusted", set())
        for module in (scans, sums):
            monkeypatch.setattr(module, "share_out", one_tile_each)
        with pytest.warns(RuntimeWarning, match="wrong answer in its self-check"):
            call(noise(shape), noise(shape), registry=KERNELS)

    def test_a_check_that_fails_during_graph_capture_is_made_again(self, monkeypatch, left_undone):
        def capturing(outputs):
            raise RuntimeError("CUDA error: operation not permitted when stream is capturing")

        monkeypatch.setattr(launch, "_trusted", set())
        with monkeypatch.context() as patch:
            patch.setattr(scans, "collect", capturing)
            with pytest.raises(eqreg.ComparisonError, match="capturing"):
                eqreg.equal(noise((9,)), noise((9,)), registry=KERNELS)
        assert eqreg.equal(noise((9,)), noise((9,)), registry=KERNELS)
        assert not left_undone

    @pytest.mark.parametrize("dtype", values.TYPES, ids=str)
    def test_checksums_are_those_of_the_host(self, dtype):
        raw = torch.randint(0, 256, (7, 80 * dtype.itemsize), generator=torch.manual_seed(0))
        raw[0], raw[1], raw[2] = 0, 255, raw[2] // 128 * 128  # Zeros and NaNs of either sign.
        a = raw.to(DEVICE, torch.uint8).view(dtype)
        nest = [a, a.T, a[3, 5], a[:0]]
        assert eqreg.checksums(nest, registry=KERNELS) == eqreg.checksums(nest, registry=REFERENCE)
        assert sums.sum_all([Piece.whole(a)]) != [None]

    @FEW
    @given(st.data())
    def test_the_sums_of_a_box_are_those_of_torch(self, data):
        shape = data.draw(st.sampled_from([(5000,), (9, 320), (3, 4, 70), (40, 1)]))
        starts = [data.draw(st.sampled_from([0, 1, 16])) % length for length in shape]
        stops = [
            data.draw(st.sampled_from([n, (n + at + 1) // 2]))
            for n, at in zip(shape, starts, strict=True)
        ]
        box = noise(shape, torch.bfloat16)[tuple(map(slice, starts, stops))]
        steps = row_major_steps(shape)
        piece = Piece(box.contiguous(), int(np.dot(starts, steps)), steps)
        assert sums.sum_all([piece]) == [tuple(sum_in_blocks(piece).tolist())]


def noting(events, function):
    def noted(*arguments):
        events.append(function.__name__)
        return function(*arguments)

    return noted
