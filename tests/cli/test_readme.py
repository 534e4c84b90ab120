"""The README's examples run, and the manual's links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from poolctl.testing import a_node, queued_pods
from tests.cli.running import dump, run

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)


def test_the_examples_that_need_no_cluster_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("dump.json").write_text(dump(a_node(machine_type="m6i.xlarge"), *queued_pods(2, cpu=3)))
    blocks = "\n".join(re.findall(r"```sh\n(.*?)```", PAGES[0].read_text(), re.DOTALL))
    examples = [shlex.split(each, comments=True) for each in re.findall(r"poolctl (.*--(?:demo|from).*)", blocks)]
    assert {"plan", "simulate"} <= {words[0] for words in examples}
    for words in examples:
        result = run(*words)
        assert (result.code, bool(result.out)) == (0, True), (words, result.err)
        if "--html" in words:
            assert "</html>" in Path(words[words.index("--html") + 1]).read_text()


def prose(page):
    return FENCED.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ +(.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    def resolves(link):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\(([^)\s]+)\)", prose(page))
    assert [link for link in links if "://" not in link and not resolves(link)] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in prose(PAGES[0])] == []
