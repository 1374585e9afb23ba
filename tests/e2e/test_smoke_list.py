"""`./run test --quick` cannot start if smoke.txt names a test that is gone, so the full suite checks the list."""

import re

from harness import ROOT


def test_every_listed_test_exists():
    listed = re.findall(r"^(tests/\S+)::(\w+)", (ROOT / "tests/e2e/smoke.txt").read_text(), re.MULTILINE)
    assert listed
    assert [(file, name) for file, name in listed if f"def {name}(" not in (ROOT / file).read_text()] == []
