"""Describes the public names and the flags of whichever eqreg is installed."""

import importlib
import inspect
import re
import sys

from tests.support import run

COMMANDS = ["diff", "fingerprint", "plugins"]
PACKAGES = [
    "eqreg",
    "eqreg.testing",
    "eqreg_gymnasium",
    "eqreg_ray",
    "eqreg_tensordict",
    "eqreg_torch",
]


def parameters(function):
    """Give each public parameter as [name, kind, default]."""
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [
        [each.name, each.kind.name, default(each)]
        for each in found
        if not each.name.startswith("_")
    ]


def default(parameter):
    if parameter.default is parameter.empty:
        return None
    return re.sub(r" at 0x\w+", "", repr(parameter.default))


def names(package):
    """Map each public name of a package, and each member of its classes, to its parameters."""
    module = importlib.import_module(package)
    found = {}
    for name in module.__all__:
        value = getattr(module, name)
        found[name] = parameters(value)
        if isinstance(value, type):
            ours = [base for base in value.__mro__ if base.__module__.startswith("eqreg")]
            for base in ours:
                for member in [*vars(base), *getattr(base, "__annotations__", ())]:
                    if not member.startswith("_"):
                        found[f"{name}.{member}"] = parameters(getattr(value, member, None))
    return found


def flags(command):
    usage = run(sys.executable, "-m", "eqreg", command, "--help", COLUMNS=500).stdout
    return sorted(set(re.findall(r"--[a-z-]+", usage)))
