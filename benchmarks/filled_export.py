"""How right `askbox export --fill` is, at the point where a simulated run stopped.

    python -m benchmarks.filled_export DATASET RUN

RUN is a run.json that benchmarks.table left unfinished, as it does on reaching 90% of `full`.
"""

import argparse
import tempfile
from pathlib import Path

from askbox.core.boxes import LIKELY
from askbox.datasets.items import read_json
from askbox.datasets.source import Category, Source
from askbox.datasets.writing import Choices, write_dataset
from askbox.evaluation.audit import Quality
from askbox.simulation.dataset import Split
from askbox.simulation.experiment import Run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("run", type=Path)
    options = parser.parse_args()
    stage = Run.model_validate_json(options.run.read_bytes()).stage
    assert stage
    loop_state = stage.loop_state
    pool = Split.load(options.dataset / "pool.json").part(loop_state.images)
    categories = [Category(*each) for each in zip(pool.category_ids, pool.classes, strict=True)]
    urls = {image: path.name for image, path in pool.files.items()}
    source = Source("a simulation", loop_state, categories, urls, {}, pool)
    with tempfile.TemporaryDirectory() as out:
        write_dataset(source, Path(out), Choices(fill=True, min_score=0.2))
        written, coco = (
            Split.load(Path(out, "annotations.json")),
            read_json(Path(out, "annotations.json")),
        )
    boxes = [(image, box) for image, each in written.objects.items() for box in each]
    scores = [a["confidence"] if a["provenance"] == "predicted" else 1 for a in coco["annotations"]]
    print(f"{loop_state.seconds / 3600:.2f} hours; {len(loop_state.incomplete)} images filled in")
    for least in sorted({0.2, 0.3, 0.4, 0.5, 0.6, LIKELY}):
        kept = [pair for pair, score in zip(boxes, scores, strict=True) if score >= least]
        pairs = (([b for i, b in kept if i == image], pool.objects[image]) for image in pool.files)
        print(f"From {least}: {Quality.of(pairs)}")


if __name__ == "__main__":
    main()
