"""What the tests of the core and of every plugin share."""

import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

from hypothesis import HealthCheck, settings

import eqreg

ROOT = Path(__file__).parent.parent
MIB = 1 << 20

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("EQREG_TEST_EXAMPLES", "150")),
    suppress_health_check=list(HealthCheck),
)


def verdict(a, b, **options):
    """Give the verdict, having checked that order does not matter and that diff agrees."""
    answers = {
        "equal": eqreg.equal(a, b, **options),
        "equal, swapped": eqreg.equal(b, a, **options),
        "diff": not eqreg.diff(a, b, **options),
        "diff, swapped": not eqreg.diff(b, a, **options),
    }
    assert len(set(answers.values())) == 1, answers
    return answers["equal"]


def findings(a, b, **options):
    return [(str(each.path), each.kind) for each in eqreg.diff(a, b, **options)]


def peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def run(*command, cwd=None, check=True, **environment):
    done = subprocess.run(
        [str(part) for part in command],
        cwd=cwd,
        env={**os.environ, **{name: str(value) for name, value in environment.items()}},
        capture_output=True,
        text=True,
        timeout=280,
        check=False,
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def run_two_ranks(script, folder):
    """Run a script as each of two ranks on loopback. Its arguments are the rank and the folder."""
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    environment["PYTHONPATH"] = os.pathsep.join([str(ROOT), *sys.path])
    ranks = [
        subprocess.Popen([sys.executable, script, str(rank), folder], env=environment)
        for rank in range(2)
    ]
    try:
        assert [rank.wait(240) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()


def python(code, **keywords):
    return run(sys.executable, "-c", code, **keywords).stdout.strip()
