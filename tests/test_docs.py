"""Runs the Python in the README, the manual and the examples."""

import re
import runpy
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

import estimand as es

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = sorted(ROOT.glob("examples/**/*.py"))
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def name(path):
    return str(path.relative_to(ROOT))


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["example"])
    matplotlib.use("agg")
    yield
    pyplot.close("all")


def script_of(page):
    """Its Python blocks, on the same lines as in the page."""
    text, script = page.read_text(encoding="utf-8"), ""
    for block in BLOCK.finditer(text):
        script += "\n" * (text.count("\n", 0, block.start(1)) - script.count("\n")) + block[1]
    return script


@pytest.mark.parametrize("page", [page for page in PAGES if script_of(page)], ids=name)
def test_the_code_in_a_page_runs(page, tmp_path):
    script = tmp_path / f"{page.stem}_page.py"
    script.write_text(script_of(page), encoding="utf-8")
    runpy.run_path(str(script), run_name="__main__")


@pytest.mark.parametrize("example", EXAMPLES, ids=name)
def test_an_example_runs(example):
    runpy.run_path(str(example), run_name="__main__")


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    links = re.findall(r"\]\((?!\w+:)([^)#\s]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_reference_lists_every_public_name():
    reference = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    assert [name for name in es.__all__ if not re.search(rf"es\.{name}\b", reference)] == []
