import os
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
    code = "\n".join(EXAMPLES[page])
    try:
        exec(compile(code, page, "exec"), {})
    except OSError:
        if os.environ.get("CI") or "from_pretrained" not in code:
            raise
        pytest.skip("the pretrained model cannot be downloaded")
    assert [w.message for w in recwarn if issubclass(w.category, UserWarning)] == []
