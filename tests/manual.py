"""The pages of the manual, and their examples."""

import doctest
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]


def blocks(page, languages):
    """The language and text of each fenced block whose language matches the pattern."""
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"```({languages})\n(.*?)```", text, re.DOTALL)


def check_python(page):
    text = "\n".join(text for _, text in blocks(page, "pycon"))
    examples = doctest.DocTestParser().get_doctest(text, {}, page, page, 0)
    result = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(examples)
    assert result.attempted
    assert not result.failed
