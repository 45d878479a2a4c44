import os
import subprocess
import sys

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="only there does PyTorch use GNU OpenMP")
@pytest.mark.parametrize(("own", "expected"), [({}, 1000), ({"OMP_WAIT_POLICY": "PASSIVE"}, 0)])
def test_pytorchs_threads_spin_briefly_unless_the_user_says_otherwise(own, expected):
    others = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    report = subprocess.run(
        [sys.executable, "-c", "import askbox, torch"],
        env={**others, **own, "OMP_DISPLAY_ENV": "verbose"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert f"GOMP_SPINCOUNT = '{expected}'" in report.stderr
