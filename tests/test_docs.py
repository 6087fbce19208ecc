"""Runs the examples in the docs. A `text` block after a `python` block is what that prints."""

import re
import shlex
import sys

import pytest

from tests.support import ROOT, run

PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("plugins/*/README.md")),
]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
SEPARATOR = "--- next example ---\n"


def blocks(page):
    return BLOCK.findall(page.read_text())


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def assert_shows(output, documented):
    """In the docs, three dots stand for anything."""
    pattern = ".*".join(map(re.escape, documented.strip().split("...")))
    assert re.fullmatch(pattern, output.strip(), re.DOTALL), output


def name(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "python" in dict(blocks(page))], ids=name
)
def test_examples_print_what_the_page_says(page, tmp_path):
    found = blocks(page)
    examples = [
        (code, following[1] if following[0] == "text" else "")
        for (language, code), following in zip(found, [*found[1:], ("", "")], strict=True)
        if language == "python"
    ]
    script = f"print({SEPARATOR!r}, end='')\n".join(code for code, _ in examples)
    if "ray.rllib" in script:
        pytest.importorskip("ray.rllib", exc_type=ImportError)
    (tmp_path / "page.py").write_text(script)
    outputs = run(sys.executable, "page.py", cwd=tmp_path).stdout.split(SEPARATOR)
    for output, (_, documented) in zip(outputs, examples, strict=True):
        assert_shows(output, documented)

    for language, session in found:
        for command, documented in re.findall(
            r"^\$ (eqreg .*)\n((?:(?!\$ ).*\n)*)", session * (language == "console"), re.MULTILINE
        ):
            assert_shows(
                run(sys.executable, "-m", *shlex.split(command), cwd=tmp_path, check=False).stdout,
                documented,
            )


@pytest.mark.parametrize(
    ("example", "page"),
    [
        ("nondeterministic_env.py", "docs/gymnasium.md"),
        ("ray_dispatch.py", "docs/distributed.md"),
        ("replica_check.py", "docs/distributed.md"),
    ],
)
def test_example_scripts(example, page, tmp_path):
    after = (ROOT / page).read_text().split(f"docs/examples/{example}\n```")[1]
    assert_shows(
        run(sys.executable, ROOT / "docs/examples" / example, cwd=tmp_path).stdout,
        BLOCK.search(after)[2],
    )


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [name(page) for page in ROOT.glob("docs/*.md") if f"({name(page)})" not in readme] == []


def test_ci_runs_the_readmes_command_and_the_tutorial_shows_its_package():
    assert (ROOT / ".ci/run").read_text().splitlines()[-1] in (ROOT / "README.md").read_text()
    for file in ("eqreg_pillow.py", "pyproject.toml"):
        assert (ROOT / "docs/examples/eqreg-pillow" / file).read_text() in (
            ROOT / "docs/extending.md"
        ).read_text()
