"""The entry point. It names things, and imports none of them."""

import dataclasses
import sys
from collections import UserDict, UserList, deque
from collections.abc import Collection
from enum import Enum
from functools import partial
from types import NoneType, SimpleNamespace

import eqreg

_RECORD_MARKS = ("__dataclass_fields__", "__attrs_attrs__", "__pydantic_fields_set__")
_STANDARD = (NoneType, dict, list, tuple, deque, UserDict, UserList, SimpleNamespace, partial)
_LEAVES = (str, bytes, int, float, complex, set, frozenset, Enum)
_READ_IN_FULL = {
    "flax.core": ("FrozenDict",),
    "flax.nnx": ("Pytree", "Variable", "State", "FlatState"),
    "jax.experimental.sparse": ("JAXSparse",),
}


@eqreg.hookimpl
def eqreg_register(registry: eqreg.Registry) -> None:
    """Register JAX's arrays and pytrees, and the classes of Flax and Optax."""
    registry.register("jax.Array", "eqreg_jax._arrays:Arrays")
    registry.register("jax.Ref", "eqreg_jax._arrays:Refs")
    registry.register(_is_literal, "eqreg_jax._arrays:Literals")
    registry.register(_is_typed_key, "eqreg_jax._arrays:Keys")
    registry.register("eqreg_jax._arrays.Key", "eqreg_jax._arrays:KeyStates")
    for name in ("BCOO", "BCSR", "COO", "CSR", "CSC"):
        registry.register(f"jax.experimental.sparse.{name}", "eqreg_jax._sparse:SparseArrays")
    registry.register(_is_custom_pytree, "eqreg_jax._pytrees:Pytrees")
    registry.register(_is_registered_dataclass, "eqreg_jax._pytrees:Dataclasses")

    registry.register("flax.linen.Module", "eqreg_jax._flax:LinenModules")
    registry.register("flax.nnx.Pytree", "eqreg_jax._flax:Modules")
    for name in ("List", "Dict"):  # Under the name that a fingerprint has without this plugin.
        registry.register(f"flax.nnx.helpers.{name}", "eqreg_jax._flax:Containers")
    registry.register("flax.nnx.Variable", "eqreg_jax._flax:Variables")
    registry.register("optax.GradientTransformation", "eqreg_jax._settings:Transformations")
    registry.register("optax.MultiSteps", "eqreg_jax._settings:Accumulators")
    for name in ("custom_jvp", "custom_vjp"):
        registry.register(f"jax.{name}", "eqreg_jax._settings:CustomDerivatives")
    registry.register(_is_jitted, "eqreg_jax._settings:Jitted")
    registry.register("eqreg_jax._settings.Setting", "eqreg_jax._settings:Settings")


@eqreg.hookimpl
def eqreg_loaders() -> dict[str, eqreg.Loader]:
    """Name the reader of Orbax's folders: that of one tree, and that of a manager's step."""
    loader = eqreg.Loader(
        "eqreg_jax._orbax:load_orbax",
        parts="eqreg_jax._orbax:list_storage",
        stands_for="os.path:dirname",
        self_contained=True,
        lazy=True,
    )
    return dict.fromkeys(["/_METADATA", "/_CHECKPOINT_METADATA"], loader)


def _is_typed_key(cls: type) -> bool:
    return cls.__name__ == "PRNGKeyArray" and cls.__module__.startswith("jax.")


def _is_literal(cls: type) -> bool:
    return cls.__name__ == "TypedNdArray" and cls.__module__.startswith("jax.")


def _is_jitted(cls: type) -> bool:
    return cls.__name__ == "PjitFunction" and cls.__module__.startswith("jaxlib")


def _is_custom_pytree(cls: type) -> bool:
    """Accept a registered class, unless another rule reads all of it, as for records."""
    tree_util = sys.modules.get("jax.tree_util")
    if tree_util is None or not tree_util.is_tree_node(cls):
        return False
    known = [
        getattr(sys.modules.get(module), name, NoneType)
        for module, names in _READ_IN_FULL.items()
        for name in names
    ]
    is_record = any(hasattr(cls, mark) for mark in _RECORD_MARKS)
    return not (is_record or issubclass(cls, (*_STANDARD, *_LEAVES, *known)))


def _is_registered_dataclass(cls: type) -> bool:
    """Accept a dataclass of which only the registration says what is static."""
    tree_util = sys.modules.get("jax.tree_util")
    if tree_util is None or not (dataclasses.is_dataclass(cls) and tree_util.is_tree_node(cls)):
        return False
    packages = {base.__module__.partition(".")[0] for base in cls.__mro__}
    if packages & {"flax", "equinox"} or hasattr(cls, "_flax_dataclass"):
        return False
    is_bare = all(field.compare and not field.metadata for field in dataclasses.fields(cls))
    return is_bare and not issubclass(cls, Collection)
