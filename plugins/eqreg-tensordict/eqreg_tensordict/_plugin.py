"""The entry point. It names things, and imports none of them."""

import eqreg

_BATCHES = "eqreg_tensordict._comparators:Batches"


def _is_tensorclass(cls: type) -> bool:
    return getattr(cls, "_is_tensorclass", False) is True and not getattr(
        cls, "_is_non_tensor", False
    )


def _is_store(cls: type) -> bool:
    """Tell the batches that live in a database, whose attributes are only their connection."""
    return cls.__module__.startswith("tensordict.store.") and hasattr(cls, "batch_size")


@eqreg.hookimpl
def eqreg_register(registry: eqreg.Registry) -> None:
    """Register TensorDict and its kin. Those listed together differ only in storage."""
    kin = [
        "TensorDict",
        "LazyStackedTensorDict",
        "TensorDictParams",
        "PersistentTensorDict",
        "_td._SubTensorDict",
    ]
    registry.register([f"tensordict.{name}" for name in kin], _BATCHES)
    registry.register("tensordict.TensorDictBase", _BATCHES)
    registry.register(_is_store, _BATCHES)
    registry.register(_is_tensorclass, _BATCHES)
    columns = "eqreg_tensordict._comparators:Columns"
    registry.register(
        [
            "tensordict.NonTensorData",
            "tensordict.NonTensorStack",
            "eqreg_tensordict._entries.Column",
        ],
        columns,
    )
    registry.register("tensordict.NonTensorDataBase", columns)
    registry.register("eqreg_tensordict._entries.Members", "eqreg_tensordict._comparators:Stacks")
    registry.register("tensordict.MemoryMappedTensor", "eqreg_tensordict._comparators:Mapped")
    _register_torchrl(registry)


def _register_torchrl(registry: eqreg.Registry) -> None:
    storages = ["TensorStorage", "LazyTensorStorage", "LazyMemmapStorage"]
    for names, comparator in (
        (["ReplayBuffer"], "ReplayBuffers"),
        (["Writer"], "Writers"),
        (storages, "Storages"),
        (["Storage"], "Storages"),
    ):
        registry.register(
            [f"torchrl.data.{name}" for name in names],
            f"eqreg_tensordict._replay_buffers:{comparator}",
        )


@eqreg.hookimpl
def eqreg_loaders() -> dict[str, eqreg.Loader]:
    """Name the reader of the folders that ``TensorDict.save`` and ``memmap`` write."""
    folders = eqreg.Loader(
        "eqreg_tensordict._files:load_folder",
        parts="eqreg_tensordict._layout:list_parts",
        stands_for="os.path:dirname",
    )
    return {"/meta.json": folders}
