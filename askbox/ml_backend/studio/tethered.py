"""Runs Label Studio until its standard input closes, so that it cannot outlive a killed parent."""

import os
import sys
import threading

from label_studio.server import main


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    main()
