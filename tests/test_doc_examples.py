"""The manual against the product."""

import re

import pytest
from doc_examples import fits, has_examples, run_examples
from servers import ROOT, likewise

from likewise.config.settings import Settings
from likewise.http.application import ENDPOINTS
from likewise.limits.caps import Limits

DOCS = ROOT / "docs"
PAGES = [page for page in [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))] if has_examples(page)]


# The shared server has compiled the kernels, so no command says that it does.
@pytest.mark.usefixtures("server")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_print_what_the_page_says(page, tmp_path):
    run_examples(page, tmp_path)


def test_a_wrong_example_fails(tmp_path):
    assert fits('{"a":0.93,"b":2}', '{"a": 0.9...,\n "b": 2}')
    (tmp_path / "page.md").write_text("```console\n$ echo 1\n1\n$ echo 2\n3\n```\n")
    with pytest.raises(AssertionError, match="echo 2"):
        run_examples(tmp_path / "page.md", tmp_path)


def test_a_wrong_python_example_fails(tmp_path):
    (tmp_path / "page.md").write_text("```pycon\n>>> one = 1\n```\n```pycon\n>>> one + 1\n3\n```\n")
    with pytest.raises(AssertionError, match=r"Got:\s+2"):
        run_examples(tmp_path / "page.md", tmp_path)


def test_every_flag_setting_and_limit_is_documented():
    page = "".join((DOCS / name).read_text("utf-8") for name in ("command-line.md", "limits.md"))
    helps = "".join(likewise(command, "--help").stdout for command in ("serve", "match", "group", "run"))
    names = {*re.findall(r"--[a-z-]+", helps), *Settings.model_fields, *Limits.model_fields} - {"limits"}
    assert [name for name in names if f"`{name}" not in page] == []


def test_every_call_and_option_is_documented():
    pages = "".join(page.read_text("utf-8") for page in DOCS.glob("*.md"))
    names = {f"{endpoint.method} {endpoint.path.replace(':key', '')}" for endpoint in ENDPOINTS}
    names |= {name for endpoint in ENDPOINTS for name in endpoint.options.model_fields}
    assert [name for name in names if f"`{name}`" not in pages] == []


def test_links_and_named_files_exist():
    missing = []
    for page in [ROOT / "README.md", *DOCS.rglob("*.md"), *(ROOT / "examples").rglob("*.md")]:
        text = page.read_text("utf-8")
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            target = page.parent / file if file else page
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M) if anchor and target.exists() else []
            anchors = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
            if not target.exists() or (anchor and anchor not in anchors):
                missing.append(f"{page.name}: {file}#{anchor}")
        named = re.findall(r"`((?:app|indexes|training|tests|scripts)/[\w./]+)`", text)
        missing += [f"{page.name}: {name}" for name in named if not (ROOT / name).exists()]
    assert missing == []
