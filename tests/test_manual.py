"""The manual's commands run, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from src.commands import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
TINY_BUDGET = ["--epoch_size", "512", "--max_epoch", "2", "--eval_size", "20"]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_tutorial_makes_the_files_that_it_names(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    for line in "".join(blocks("docs/tutorial.md", "sh")).splitlines():
        _, command, *arguments = shlex.split(line)
        assert main([command, *arguments, *TINY_BUDGET * (command in ("train", "sweep"))]) == 0, line
    named = re.findall(r"\{(.*?)\}", "".join(blocks("docs/tutorial.md", "latex")))
    assert len(named) == 2 and all(Path(name).exists() for name in [*named, "errors.png", "wrong.jsonl"])
    assert Path(named[0]).read_text().count(r"\pm") == 8


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/surrogates.md"])
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    assert "matfun" in names


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{name}#{anchor}"
