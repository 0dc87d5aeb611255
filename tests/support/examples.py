"""Runs an example from the docs."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def run_example(page, replacements, index=0, among=1):
    examples = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert len(examples) == among, "each example needs a test"
    code = examples[index]
    for old, new in replacements.items():
        assert old in code
        code = code.replace(old, new)
    names = {}
    exec(code, names)
    return names
