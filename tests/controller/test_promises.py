"""Each promise of docs/architecture.md names a test, and that test exists."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_every_promise_names_tests_that_exist():
    section = (ROOT / "docs/architecture.md").read_text().partition("\n## Promises\n")[2].partition("\n## ")[0]
    rows = [row for row in re.findall(r"^\| .+ \| (.+) \|$", section, re.MULTILINE) if row != "test"]
    sources = "\n".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    defined = {f"`{name}`" for name in re.findall(r"^def (test_\w+)\(", sources, re.MULTILINE)}
    assert rows
    assert [name for row in rows for name in row.split(", ") if name not in defined] == []
