"""Every public name of the package."""

from eqreg._api import (
    Comparison,
    assert_close,
    assert_equal,
    check_options,
    checksums,
    diff,
    equal,
    fingerprint,
    flatten_with_path,
    like,
    outline,
    save,
    union,
    view,
)
from eqreg._arrays.comparator import ArrayComparator
from eqreg._arrays.reader import Backend, Scan
from eqreg._call import OptionKeywords
from eqreg._files.comparing import diff_files, stats_files
from eqreg._files.loading import load
from eqreg._match.matching import Matching, match
from eqreg._model.comparator import Comparator, Node, compare_as
from eqreg._model.difference import Difference
from eqreg._model.errors import ComparisonError
from eqreg._model.loader import Loader
from eqreg._model.options import Options
from eqreg._model.path import Path
from eqreg._model.tally import Tally
from eqreg._noise import assert_changed, assert_no_worse, stats
from eqreg._registry.plugins import hookimpl
from eqreg._registry.registry import Registry, default_registry, register
from eqreg._report.diff import Diff, MismatchError
from eqreg._report.stats import Stats
from eqreg._runs.divergence import Divergence, first_divergence
from eqreg._runs.journal import Journal
from eqreg._views.view import View

__all__ = [
    "ArrayComparator",
    "Backend",
    "Comparator",
    "Comparison",
    "ComparisonError",
    "Diff",
    "Difference",
    "Divergence",
    "Journal",
    "Loader",
    "Matching",
    "MismatchError",
    "Node",
    "OptionKeywords",
    "Options",
    "Path",
    "Registry",
    "Scan",
    "Stats",
    "Tally",
    "View",
    "assert_changed",
    "assert_close",
    "assert_equal",
    "assert_no_worse",
    "check_options",
    "checksums",
    "compare_as",
    "default_registry",
    "diff",
    "diff_files",
    "equal",
    "fingerprint",
    "first_divergence",
    "flatten_with_path",
    "hookimpl",
    "like",
    "load",
    "match",
    "outline",
    "register",
    "save",
    "stats",
    "stats_files",
    "union",
    "view",
]
