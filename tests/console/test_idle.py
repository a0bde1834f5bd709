import subprocess
import sys

_NEW_MODULES = """
import sys, modelyard.local.api.server
before = set(sys.modules)
import modelyard.console.server
print(*sorted(set(sys.modules) - before))
"""


def test_the_store_imports_next_to_nothing_for_a_console_that_is_not_used():
    added = subprocess.check_output([sys.executable, "-c", _NEW_MODULES], text=True)
    assert added.split() == ["modelyard.console", "modelyard.console.server"]
