import platform
import subprocess
import sys

import pytest

# Small blocks that stay between large freed ones keep glibc from giving those back by itself.
FRAGMENTING = """
import resource
from concurrent.futures import ThreadPoolExecutor
from askbox.core.progress import silently
from askbox.core.threads import mapped

def megabytes():
    return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize() / 1e6

def work(_):
    blocks = [(b"x" * 100_000, b"y" * size) for size in range(2000, 4000)]
    return [small for _, small in blocks]

before = megabytes()
with ThreadPoolExecutor(1) as plain:
    kept = plain.submit(work, 0).result()
held = megabytes()
kept += mapped(work, [0], ThreadPoolExecutor(1), silently, "")
print(held - before, megabytes() - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc keeps freed memory")
def test_a_pass_gives_back_what_its_threads_have_freed():
    printed = subprocess.check_output([sys.executable, "-c", FRAGMENTING], text=True)
    held, left = map(float, printed.split())
    assert held > 150 > 2 * left
