import os
import subprocess
import sys

SCRIPT = """
from typing import NamedTuple
from driftsieve.kernels.jit import kernel
class {0}(NamedTuple):
    value: int
@kernel
def twice(pair):
    return 2 * pair.value
print(twice({0}(21)))
"""


def test_a_cache_that_names_a_type_which_is_gone_is_dropped(tmp_path):
    script, environment = tmp_path / "script.py", os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    for name in ("Old", "Renamed"):
        script.write_text(SCRIPT.format(name))
        assert subprocess.check_output([sys.executable, script], env=environment).strip() == b"42"
        assert list(tmp_path.rglob("*.nbi"))
