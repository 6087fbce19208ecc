"""``eqreg git-setup``: has git show which leaves of a snapshot or a checkpoint changed."""

from __future__ import annotations

import argparse
import os
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path

from eqreg._cli import terminal
from eqreg._model.text import listing, printable
from eqreg._report.as_text import Line

_PATTERNS = ("*.eqreg", "*.safetensors", "*.pt", "*.pth", "*.ckpt", "*.npy", "*.npz")

# git has one diff tool for all files, so this one hands back to git those that are not ours, and
# those that cannot be compared, as two snapshots with placeholders cannot.
_DIFFTOOL = (
    '[ "$LOCAL" != /dev/null ] && [ "$REMOTE" != /dev/null ] && '
    "git check-attr diff -- \"$MERGED\" | grep -q ': eqreg$' && printf '%s\\n' \"$MERGED\" && "
    '{{ {eqreg} diff -- "$LOCAL" "$REMOTE" || [ $? = 1 ]; }} || '
    'git --no-pager diff --no-index --no-ext-diff -- "$LOCAL" "$REMOTE"'
)
_NAMES_SHOWN = 3


def run_git_setup(arguments: argparse.Namespace) -> int:
    """Configure the current repository, and say what was written."""
    top = Path(_git("rev-parse", "--show-toplevel"))
    # Not `python -m eqreg`, which would import from the repository that is being read.
    eqreg = shlex.quote(shutil.which("eqreg", path=sysconfig.get_path("scripts")) or "eqreg")
    settings = {
        # An external diff driver would take the place of `git diff --binary` too.
        "diff.eqreg.textconv": f"{eqreg} show --textconv --",
        "difftool.eqreg.cmd": _DIFFTOOL.format(eqreg=eqreg),
    }
    lines = [Line(".gitattributes", f"  {line}") for line in _add_attributes(top)]
    if (tool := _setting("diff.tool") or _setting("merge.tool")) in ("", "eqreg"):
        settings["diff.tool"] = "eqreg"
    for name, value in settings.items():
        if _setting(name) != value:
            _git("config", "--local", name, value)
            lines.append(Line("git config", f"      {name} = {value}"))
    lines = lines or [Line(text="already set up; nothing was written")]
    if "diff.tool" not in settings:
        lines.append(Line(text=f"your tool stays {tool}; for reports, use git difftool -t eqreg"))
    if names := _overruled(top):
        shown = printable(listing(names[:_NAMES_SHOWN], len(names)))
        lines.append(Line(text=f"another line of attributes overrules diff=eqreg for {shown}"))
    terminal.show(lines)
    return 0


def _add_attributes(top: Path) -> list[str]:
    """Append the lines that are lacking. Each sets only ``diff``, so Git LFS keeps its filter."""
    file = top / ".gitattributes"
    if file.is_symlink():
        raise ValueError(f"{file} is a link, which git does not follow")
    before = file.read_bytes() if file.exists() else b""
    # The last line for a pattern decides, and `git lfs track` may have added one after ours.
    rules = filter(None, map(str.split, before.decode("utf-8-sig", "replace").splitlines()))
    last = {pattern: attributes for pattern, *attributes in rules}
    wanted = [f"{each} diff=eqreg" for each in _PATTERNS if "diff=eqreg" not in last.get(each, ())]
    if wanted:
        end = "\r\n" if b"\r\n" in before else "\n"
        start = "" if before.endswith(b"\n") or not before else end
        with file.open("ab") as stream:
            stream.write((start + "".join(line + end for line in wanted)).encode())
    return wanted


def _overruled(top: Path) -> list[str]:
    """Name the tracked files that have another driver, as by the ``.gitattributes`` of a folder."""
    names = _git("-C", str(top), "ls-files", "-z", "--", *_PATTERNS, ":(exclude,attr:diff=eqreg)*")
    return names.split("\0")[:-1]


def _setting(name: str) -> str:
    return _git("config", "--default", "", "--get", name)


def _git(*arguments: str) -> str:
    done = subprocess.run(["git", *arguments], capture_output=True, check=False)
    if done.returncode:
        raise ValueError(f"git: {os.fsdecode(done.stderr).strip().removeprefix('fatal: ')}")
    return os.fsdecode(done.stdout).removesuffix("\n")
