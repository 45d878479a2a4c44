import re

from tests.commands import askbox


def test_the_version_is_printed():
    assert re.fullmatch(r"askbox \d+\.\d+\.\d+\S*\n", askbox("--version").stdout)
