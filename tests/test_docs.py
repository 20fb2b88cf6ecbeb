import inspect
import re
import shlex
from functools import reduce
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
            if (
                program == "selftrain" and "reproduce" not in arguments
            ):  # test_studies runs that slow one
                cli(*arguments)
    pyplot.close("all")


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page.name, target)


def test_the_reference_has_every_name_with_its_real_arguments():
    entries = re.findall(
        r"^\| `([\w.]+)(?:\((.*?)\))?`", (ROOT / "docs/api.md").read_text("utf-8"), re.MULTILINE
    )
    assert {name.split(".")[0] for name, _ in entries} == set(st.__all__)
    for name, arguments in entries:
        if arguments not in ("", "..."):
            parameters = inspect.signature(reduce(getattr, name.split("."), st)).parameters
            assert arguments.split(", ") == [each for each in parameters if each != "self"], name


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
