"""The kernels compile for an H100, which needs no GPU, and to the instructions they rely on."""

import importlib.util
import re

import pytest
import torch

triton = pytest.importorskip("triton")

from triton.backends.compiler import GPUTarget  # noqa: E402
from triton.compiler import ASTSource  # noqa: E402

from eqreg_torch._gpu import record, rule, scan_kernel, scans, sum_kernel, sums  # noqa: E402
from eqreg_torch._gpu.jobs import Form  # noqa: E402
from eqreg_torch._gpu.launch import OPTIONS  # noqa: E402

VERDICT = Form(torch.float32, torch.float32, None, False, 1, 1024, True, False, False, False, False)
TABLE = VERDICT._replace(rank=2, breadth=128)
STATS = TABLE._replace(locate=True, measure=True, grid=True)
BF16 = {"left": torch.bfloat16, "right": torch.bfloat16}

SCANS = {
    "verdict": VERDICT,
    "masked logits": TABLE._replace(**BF16, keep=torch.bool, keep_rows=True),
    "unlike dtypes": VERDICT._replace(left=torch.float16, right=torch.float64, ulps=True),
    "float8": VERDICT._replace(left=torch.float8_e4m3fn, right=torch.bool),
    "strided report": TABLE._replace(
        left=torch.int64, right=torch.int64, keep=torch.int32, rank=3, aligned=False, locate=True
    ),
    "statistics": STATS._replace(**BF16),
    "statistics of float64": STATS._replace(left=torch.float64, right=torch.float64, breadth=8),
}
SUMS = {
    "weights": sums.Form(torch.bfloat16, 1, True),
    "shard": sums.Form(torch.float32, 2, True),
    "strided float64": sums.Form(torch.float64, 3, False),
    "strided float8": sums.Form(torch.float8_e5m2, 2, False),
}


def assert_compiles(kernel, constants, dtype, *, wide):
    signature = {"table": "*i64", "output": "*i64", **dict.fromkeys(constants, "constexpr")}
    source = ASTSource(kernel, signature, constants)
    ptx = triton.compile(source, target=GPUTarget("cuda", 90, 32), options=OPTIONS).asm["ptx"]
    assert not re.search(r"\.ftz|fma\.|\.approx", ptx)  # Each would change a rounding.
    vector = r"v2\.b32" if dtype.itemsize == 1 else r"(v4\.b32|v2\.b64)"  # A thread has 8 values.
    assert not wide or re.search(rf"ld\.global\S*\.{vector}", ptx)


@pytest.mark.parametrize("form", SCANS.values(), ids=SCANS)
def test_the_scan(form):
    assert_compiles(scan_kernel.scan, scans.constants(form), form.left, wide=form.aligned)


@pytest.mark.parametrize("form", SUMS.values(), ids=SUMS)
def test_the_sums(form):
    assert_compiles(sum_kernel.add_words, sums.constants(form), form.dtype, wide=form.aligned)


def cache_key():
    """Read the kernel's file anew, as the next process would."""
    module = importlib.util.module_from_spec(scan_kernel.__spec__)
    scan_kernel.__spec__.loader.exec_module(module)
    return module.scan.cache_key


def test_the_key_of_the_disk_cache_covers_the_layout():
    fields = [name for name, x in vars(record).items() if isinstance(x, triton.language.constexpr)]
    header = ["HEADER", "LEFT_CODES", "RIGHT_CODES"]
    keys = [cache_key(), cache_key()]
    for module, names in ((record, fields), (rule, header)):
        for name in names:
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(module, name, triton.language.constexpr(9999))
                keys.append(cache_key())
    assert keys[0] == keys[1]
    assert len(set(keys)) == 1 + len(fields) + len(header)
