"""No piece of a real object's state can change unseen. The changes are generated."""

import enum
import types
from contextlib import suppress

import numpy as np
import pytest

import eqreg
from tests.census import CENSUS

SPECIMENS = [(library, code) for library, (_, codes) in CENSUS.items() for code in codes]
MAX_DEPTH = 5
NOT_STATE = (type, types.ModuleType, types.FunctionType, types.MethodType, enum.Enum)
# A plugin for these knows their classes, and has declared the rest of their state storage.
REGISTERED = ("torch.Tensor", "numpy.ndarray", "h5py.", "xarray.", "pandas.", "scipy.sparse.")


def builder(library, code):
    pytest.importorskip(library)
    namespace = {"__name__": __name__}
    exec(CENSUS[library][0], namespace)
    return lambda: eval(code, namespace)


def members(value):
    """Give each attribute, slot and item with a function that sets it."""
    if type(value) is list or isinstance(value, dict):
        kind = list if type(value) is list else dict
        for key in range(len(value)) if kind is list else list(dict.keys(value)):
            yield (
                key,
                kind.__getitem__(value, key),
                lambda x, key=key: kind.__setitem__(value, key, x),
            )
    stored = getattr(value, "__dict__", {})
    for name, item in list(stored.items()):
        yield name, item, lambda x, name=name: stored.__setitem__(name, x)
    for cls in type(value).__mro__:
        for name, slot in vars(cls).items() if "__slots__" in vars(cls) else ():
            if isinstance(slot, types.MemberDescriptorType):
                with suppress(AttributeError):
                    yield name, slot.__get__(value), lambda x, slot=slot: slot.__set__(value, x)


def changed(piece):
    """Give another value in place of a piece of state, or None if it is to be opened."""
    if isinstance(piece, bool):
        return not piece
    if isinstance(piece, (int, float)) and not isinstance(piece, enum.Enum):
        return piece + 1 if np.isfinite(piece) else 0.0
    if isinstance(piece, str):
        return piece + "x"
    if hasattr(piece, "reshape") and hasattr(piece, "dtype") and np.prod(piece.shape):
        return piece == 0
    return "set" if piece is None or (type(piece) in (tuple, set) and not piece) else None


def changes(value, shared, path=(), seen=None):
    """Change each piece of state in turn, yield its path, and put it back."""
    seen = {} if seen is None else seen
    if id(value) in seen or id(value) in shared or isinstance(value, NOT_STATE):
        return
    seen[id(value)] = value
    name = f"{type(value).__module__}.{type(value).__name__}"
    if name.startswith(REGISTERED) and not isinstance(value, dict):
        return
    for key, piece, put in members(value):
        if (other := changed(piece)) is not None:
            put(other)
            try:
                yield (*path, key)
            finally:
                put(piece)
        elif len(path) < MAX_DEPTH:
            yield from changes(piece, shared, (*path, key), seen)


def reachable(value, depth=0, found=None):
    found = {} if found is None else found
    if id(value) not in found and depth <= MAX_DEPTH + 1 and not isinstance(value, NOT_STATE):
        found[id(value)] = value
        for _, piece, _ in members(value):
            reachable(piece, depth + 1, found)
    return found


def is_equal(a, b, **options):
    try:
        return eqreg.equal(a, b, **options)
    except eqreg.ComparisonError:
        return False


def test_the_census_is_broad():
    assert len(SPECIMENS) >= 40


@pytest.mark.parametrize(("library", "code"), SPECIMENS, ids=[code for _, code in SPECIMENS])
def test_a_twin_is_equal_or_refused_and_no_changed_twin_is_equal(library, code):
    build = builder(library, code)
    a, b = build(), build()
    with suppress(eqreg.ComparisonError):
        assert {each.kind for each in eqreg.diff(a, b)} <= {"identity"}, eqreg.diff(a, b)
    # What the twins share, such as a class's defaults, would change on both sides.
    unseen = [path for path in changes(b, reachable(a)) if is_equal(a, b, check_private=True)]
    assert unseen == []


def test_the_specs_of_two_environments_differ():
    envs = pytest.importorskip("torchrl.envs")
    a, b = (envs.GymEnv(name).observation_spec for name in ("CartPole-v1", "Pendulum-v1"))
    assert not is_equal(a, b)
