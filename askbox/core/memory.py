"""Giving freed memory back to the system."""

import ctypes
import platform


def release_memory() -> None:
    """glibc keeps what a thread has freed for that thread's own use, unless it is told not to.

    Its holes are often too small for the next image's feature maps, so they add up to gigabytes.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
