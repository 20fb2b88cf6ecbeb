import re
import shlex
from pathlib import Path

import pytest
from matplotlib import pyplot

import selftrain as st

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(
        r"^```(python|sh)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, cli):
    namespace = {}
    for language, code in examples(page):
        if language == "python":
            exec(code, namespace)
            continue
        for line in code.splitlines():
            program, *arguments = shlex.split(line, comments=True)
            assert program in ("selftrain", "pip", "make")
            # `reproduce` is slow, and has a test of its own.
            if program == "selftrain" and "reproduce" not in arguments:
                cli(*arguments)
    pyplot.close("all")


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page.name, target)


def test_the_reference_has_every_public_name_once():
    text = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/api-*.md"))
    assert sorted(re.findall(r"^::: selftrain\.(\w+)$", text, re.MULTILINE)) == sorted(st.__all__)


def test_the_site_lists_every_page_once():
    listed = re.findall(r'"([\w-]+\.md)"', (ROOT / "zensical.toml").read_text("utf-8"))
    assert sorted(listed) == sorted(page.name for page in ROOT.glob("docs/*.md"))


def test_the_version_is_the_same_everywhere():
    changelog, citation = (
        (ROOT / name).read_text("utf-8") for name in ("CHANGELOG.md", "CITATION.cff")
    )
    assert re.search(r"^## ([\d.]+)", changelog, re.MULTILINE)[1] == st.__version__
    assert f"\nversion: {st.__version__}\n" in citation


def test_imports_run_one_way():
    rows = re.findall(
        r"^\| (`\w+`(?:, `\w+`)*) \|",
        (ROOT / "docs/development.md").read_text("utf-8"),
        re.MULTILINE,
    )
    level = {room.strip("`"): depth for depth, row in enumerate(rows) for room in row.split(", ")}
    source = ROOT / "src/selftrain"
    for path in set(source.rglob("*.py")) - {source / "__init__.py"}:
        room = path.relative_to(source).parts[0].removesuffix(".py")
        for imported in re.findall(r"from selftrain\.(\w+)", path.read_text("utf-8")):
            assert level[imported] >= level[room], (path.name, imported)
