import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    page.name: code
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (code := re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run_without_a_warning(page, recwarn):
    exec(compile("\n".join(EXAMPLES[page]), page, "exec"), {})
    assert [w.message for w in recwarn if issubclass(w.category, UserWarning)] == []
