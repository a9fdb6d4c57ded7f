"""Runs the manual: each page's `python` blocks in order, those with `>>>` as doctests."""

import doctest
import pathlib
import re
import shlex
import shutil

import pytest

import tft_sparse as tfs
from tft_sparse import cli

ROOT = pathlib.Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", PAGES[page].read_text(), re.M | re.S)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_examples(page, tmp_path, monkeypatch):
    for folder in ("pipelines", "schemas"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    for code in blocks(page, "python"):
        if code.startswith(">>>"):
            examples = doctest.DocTestParser().get_doctest(code, {}, page, page, 0)
            examples.globs = names
            assert runner.run(examples, clear_globs=False).failed == 0
        else:
            exec(compile(code, page, "exec"), names)


@pytest.mark.parametrize("page", PAGES)
def test_commands_use_options_that_exist(page):
    text = PAGES[page].read_text().replace("\\\n", "")
    for command in re.findall(r"^tft-sparse (.*)", text, re.M):
        _, beam_args = cli.parsers()[0].parse_known_args(shlex.split(command, comments=True))
        assert not beam_args or "--runner" in beam_args


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        target = PAGES[page].parent / path if path else PAGES[page]
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_public_name_and_option_is_documented():
    manual = "".join(page.read_text() for page in PAGES.values())
    names = [*tfs.__all__, *tfs.coo.__all__, *tfs.beam.__all__]
    options = re.findall(r"--[\w-]+", cli.parsers()[1]["run"].format_help())
    assert [word for word in names + options if not re.search(rf"[`. ]{word}\b", manual)] == []
