"""Times `askbox.Detector` in a process of its own, for benchmarks/shipping.py. Needs Linux.

    python timed_detector.py MODEL < IMAGE_PATHS.json > MEASURED.json

It uses only names that askbox 0.2.0 has too.
"""

import json
import re
import sys
import time
from pathlib import Path

from askbox import Detector

detector, files = Detector.load(sys.argv[1]), json.load(sys.stdin)
detector.detect(files[0])  # loads the frozen networks
start_up = time.process_time()
found, seconds, core_seconds = [], [], []
for file in files:
    started = time.perf_counter(), time.process_time()
    detections = detector.detect(file, min_score=0)
    seconds.append(time.perf_counter() - started[0])
    core_seconds.append(time.process_time() - started[1])
    found.append([(each.label, each.score, each.xyxy) for each in detections])
(kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
measured = {"seconds": seconds, "core_seconds": core_seconds, "start_up": start_up}
json.dump(measured | {"megabytes": int(kilobytes) * 1024 / 1e6, "found": found}, sys.stdout)
