"""Arrays on several devices. They need a process of their own, which runs this file."""

import sys
import tracemalloc

import numpy as np
import pytest

import eqreg
from tests.support import MIB, ROOT, run, verdict

jax = pytest.importorskip("jax")


def spread(values, mesh, *axes):
    return jax.device_put(values, jax.NamedSharding(mesh, jax.sharding.PartitionSpec(*axes)))


def check_values_are_read_under_any_sharding(mesh):
    values = np.arange(4 * 40_000, dtype="f4").reshape(4, -1)
    values[0, 0] = np.nan
    changed = values.copy()
    changed[3, 39_000] = -1
    whole, expected = jax.device_put(values), str(eqreg.diff(values, changed))
    for axes in [(), ("x",), (None, "y"), ("y", "x")]:
        a, b = spread(values, mesh, *axes), spread(changed, mesh, "x")
        with jax.set_mesh(mesh), jax.debug_nans(True):
            assert verdict(a, whole)
            assert str(eqreg.diff(a, b)) == expected
            assert eqreg.fingerprint(a) == eqreg.fingerprint(whole)
            assert verdict(a, b, where=spread(np.arange(4) < 3, mesh, "x"))
    assert verdict(spread(np.float32(2), mesh), 2.0, check_types=False)
    assert verdict(spread(np.arange(2), mesh, "x"), [0, 1], check_types=False)


def check_rows_are_gathered(mesh):
    a, b = (
        {"uid": spread(rows, mesh, "x"), "key": spread(jax.vmap(jax.random.key)(rows), mesh, "x")}
        for rows in (np.arange(4), np.array([2, 0, 3, 1]))
    )
    with jax.set_mesh(mesh):
        assert not verdict(a, b)
        assert verdict(a, b, align_by="uid")


def check_replicas_that_drifted(mesh):
    def replicated(*values):
        pairs = zip(values, mesh.devices.flat, strict=True)
        copies = [jax.device_put(np.full(2, value, "f4"), device) for value, device in pairs]
        return jax.make_array_from_single_device_arrays((2,), sound.sharding, copies)

    sound = spread(np.ones(2, "f4"), mesh)
    drifted = replicated(1, 1, 9, 1)
    assert verdict(sound, replicated(1, 1, 1, 1))
    assert "DriftedReplicas" in str(eqreg.diff(sound, drifted))
    assert not verdict(drifted, np.ones(2, "f4"), check_types=False)
    assert not verdict(drifted, replicated(1, 1, 8, 1))
    assert eqreg.fingerprint(drifted) != eqreg.fingerprint(sound)


def check_no_whole_copy_is_made(mesh):
    a, b = (spread(np.full(4 * MIB, value, "f4"), mesh, "x") for value in (1, 1.000001))
    tracemalloc.start()
    assert eqreg.equal(a, b, rtol=1e-5)
    assert tracemalloc.get_traced_memory()[1] < 8 * MIB


def test_arrays_on_four_devices():
    flags = "--xla_force_host_platform_device_count=4"
    code = f"import runpy; runpy.run_path({__file__!r}, run_name='__main__')"
    done = run(sys.executable, "-c", code, cwd=ROOT, XLA_FLAGS=flags, JAX_PLATFORMS="cpu")
    assert done.stdout.split() == ["checked"]


if __name__ == "__main__":
    explicit = jax.make_mesh((2, 2), ("x", "y"), (jax.sharding.AxisType.Explicit,) * 2)
    check_values_are_read_under_any_sharding(explicit)
    check_rows_are_gathered(explicit)
    check_replicas_that_drifted(explicit)
    check_no_whole_copy_is_made(explicit)
    print("checked")
