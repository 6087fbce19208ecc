"""The build hook that compiles the extension. If it cannot, the wheel is pure Python."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_FOLDER = Path("eqreg", "_native")


class CompileExtension(BuildHookInterface):  # type: ignore[type-arg]
    """Adds the extension to a wheel, or for an editable install, puts it beside its source."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        folder = self.root / _FOLDER
        built = _compile(folder / "_confirm.c", self._scratch.name)
        if not built.exists():
            self.app.display_warning("eqreg's C extension was not built, so small nests are slower")
        elif version == "editable":
            # Writing over the file would crash a process that has it loaded.
            staged = folder / f"{Path(self._scratch.name).name}{built.suffix}"
            shutil.copy(built, staged)
            staged.replace(folder / built.name)
        else:
            build_data["force_include"][str(built)] = (_FOLDER / built.name).as_posix()
            build_data.update(pure_python=False, infer_tag=True)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()


def _compile(source: Path, scratch: str) -> Path:
    """Give the path of the binary, which is missing if the compiler is, or if it failed."""
    import numpy as np
    from setuptools import Distribution, Extension

    extension = Extension(source.stem, [str(source)], [np.get_include()], optional=True)
    command = Distribution({"ext_modules": [extension]}).get_command_obj("build_ext")
    command.build_lib = command.build_temp = scratch
    command.ensure_finalized()
    command.run()
    return Path(command.get_ext_fullpath(extension.name))
