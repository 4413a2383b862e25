import ast
from collections import Counter
from pathlib import Path

import ttsray


def test_no_class_name_is_defined_twice():
    modules = (ast.parse(path.read_text("utf-8")) for path in Path(ttsray.__file__).parent.rglob("*.py"))
    counts = Counter(node.name for module in modules for node in module.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1] == []
