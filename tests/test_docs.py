"""Runs the manual: each page's `python` blocks in order, those with `>>>` as doctests."""

import doctest
import inspect
import pathlib
import re
import shlex
import shutil

import pytest

import tft_sparse as tfs
from tft_sparse import cli
from tft_sparse.job.options import Job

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
    """A name counts only as code: a call, or a span of its own. Prose has "add" and "get" too."""
    manual = "".join(page.read_text() for page in PAGES.values())
    names = [*tfs.__all__, *(f"coo.{name}" for name in tfs.coo.__all__), *tfs.beam.__all__]
    code = r"(`|\btfs\.){}(`|\(|\.\w)"
    assert [name for name in names if not re.search(code.format(re.escape(name)), manual)] == []
    flags = [flag.name for flag in Job.flags().values()]
    assert [flag for flag in flags if not re.search(rf"`{flag}[ `]", manual)] == []


def test_every_public_function_shows_its_arguments_its_result_and_an_example():
    modules = {"": tfs, "coo.": tfs.coo}
    public = {f"{at}{n}": getattr(m, n) for at, m in modules.items() for n in m.__all__}
    public["testing.transform"] = tfs.testing.transform
    lacking = [
        (name, part)
        for name, function in public.items()
        if inspect.isfunction(function)
        for part in ("Args:", "Returns:", ">>> ")
        if part not in (function.__doc__ or "")
    ]
    assert lacking == []
