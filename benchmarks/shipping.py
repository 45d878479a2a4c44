"""A shipped model's speed, memory and accuracy, beside its source's and askbox 0.2.0's.

    python -m benchmarks.shipping SHIPPED COCO_FILE [--source MODEL] [--old CHECKOUT MODEL]

CHECKOUT is a checkout of askbox 0.2.0, and the MODEL after it is one that it trained. The images
lie in `images/` beside COCO_FILE. Each model runs in a process of its own, one after the other.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import median

from askbox.core.answers import Box
from askbox.core.images import decode
from askbox.evaluation.metrics import accuracy
from askbox.simulation.dataset import Split

ROOT = Path(__file__).parents[1]
COLUMNS = "seconds an image", "core-seconds", "start-up core-seconds", "peak MB", "mAP50", "mAP"


def measure(code: Path, model: Path, split: Split, threads: int) -> list[str]:
    """A row of the table. Times are medians, and include reading and decoding the file."""
    limits = dict.fromkeys(("OMP_NUM_THREADS", "ASKBOX_THREADS"), str(threads))
    done = subprocess.run(
        [sys.executable, "-P", ROOT / "benchmarks" / "timed_detector.py", model],
        input=json.dumps([str(file) for file in split.files.values()]).encode(),
        env={**os.environ, **limits, "PYTHONPATH": str(code), "CUDA_VISIBLE_DEVICES": "-1"},
        stdout=subprocess.PIPE,
        check=True,
    )
    measured, guesses = json.loads(done.stdout), {}
    for image, found in zip(split.files, measured["found"], strict=True):
        width, height = decode(split.read(image)).size
        guesses[image] = [
            Box(
                (x0 / width, y0 / height, x1 / width, y1 / height), split.classes.index(name), score
            )
            for name, score, (x0, y0, x1, y1) in found
            if name in split.classes
        ]
    scored = accuracy(guesses, split.objects)
    return [
        f"{median(measured['seconds']):.3f}",
        f"{median(measured['core_seconds']):.3f}",
        f"{measured['start_up']:.1f}",
        f"{measured['megabytes']:.0f}",
        f"{scored.map50:.1f}",
        f"{scored.map:.1f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("shipped", type=Path)
    parser.add_argument("coco_file", type=Path)
    parser.add_argument("--source", type=Path, metavar="MODEL")
    parser.add_argument("--old", type=Path, nargs=2, metavar=("CHECKOUT", "MODEL"))
    parser.add_argument("--images", type=int, help="use only the first so many")
    parser.add_argument("--threads", type=int, default=2)
    given = parser.parse_args()

    split = Split.load(given.coco_file)
    split = split.part(list(split.files)[: given.images])
    models = {"shipped": (ROOT, given.shipped)}
    models |= {"source": (ROOT, given.source)} if given.source else {}
    models |= {"askbox 0.2.0": given.old} if given.old else {}
    print(f"{len(split.files)} images, {given.threads} threads\n")
    print("| model |", " | ".join(COLUMNS), "|\n" + "|---" * (1 + len(COLUMNS)) + "|")
    for name, (code, model) in models.items():
        row = measure(code.absolute(), model, split, given.threads)
        print(f"| {name} |", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
