"""A detector's boxes on image and video files, as COCO and as pictures."""

import io
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from PIL import Image, ImageDraw

from askbox.core.errors import AskboxError, UnreadableImage
from askbox.core.files import write_atomically
from askbox.core.progress import Track
from askbox.core.videos import VIDEO_SUFFIXES, UnreadableVideo, frames, is_video
from askbox.datasets.finder import IMAGE_SUFFIXES, files_under
from askbox.datasets.formats.coco import placed
from askbox.datasets.source import EXPORT_FORMAT, PREDICTED
from askbox.detector.standalone import Detection, Detector
from askbox.label_config.user_config import COLOURS

DESCRIPTION = "Detected by askbox"
DRAWN_SUFFIX = ".boxes.jpg"


def write_detections(
    detector: Detector,
    paths: Sequence[Path],
    out: Path,
    draw: Path | None,
    min_score: float | None,
    track: Track,
    per_second: float | None = None,
) -> tuple[int, int, dict[Path, str]]:
    """Returns the numbers of images and of boxes, and why any file was skipped.

    Each frame of a video counts as an image.
    """
    _check_replaceable(out)
    images: list[dict[str, object]] = []
    annotations: list[dict[str, object]] = []
    problems: dict[Path, str] = {}
    files = track(_named_files(paths), "Detecting")
    for name, origin, picture in _pictures(detector, files, per_second, problems):
        found, (width, height) = detector.detect(picture, min_score), picture.size
        image = {"id": len(images) + 1, "file_name": name, "width": width, "height": height}
        images.append(image | origin)
        for each in found:
            label = detector.categories[detector.classes.index(each.label)][0]
            ids = {"id": len(annotations) + 1, "image_id": len(images), "category_id": label}
            annotations.append({**ids, **placed(each.xyxy), "score": round(each.score, 4)})
        if draw:
            write_atomically(
                draw / f"{name}{DRAWN_SUFFIX}", _drawn(picture, found, detector.classes)
            )
    if not images:
        first, problem = next(iter(problems.items()))
        raise AskboxError(f"No image can be read ({first}: {problem}).")
    document = {
        "info": {"description": DESCRIPTION, "askbox_format": EXPORT_FORMAT},
        "categories": [{"id": label, "name": name} for label, name in sorted(detector.categories)],
        "images": [{**each, "state": PREDICTED} for each in images],
        "annotations": annotations,
    }
    write_atomically(out, json.dumps(document).encode())
    return len(images), len(annotations), problems


def _pictures(
    detector: Detector,
    files: Iterable[tuple[str, Path]],
    per_second: float | None,
    problems: dict[Path, str],
) -> Iterator[tuple[str, dict[str, object], Image.Image]]:
    """Each image and frame, with its name and a frame's origin. Failures go into `problems`."""
    for name, file in files:
        seconds = None
        try:
            if not is_video(file):
                yield name, {}, detector.picture(file)
                continue
            for seconds, frame in frames(file, per_second):
                yield (
                    f"{name}@{seconds:09.3f}s",
                    {"video": name, "seconds": round(seconds, 3)},
                    frame,
                )
        except (UnreadableImage, UnreadableVideo) as error:
            problems[file] = str(error) if seconds is None else f"after {seconds:.1f} s: {error}"


def _check_replaceable(out: Path) -> None:
    if out.is_dir():
        raise AskboxError(f"{out} is a folder. Give --out a file, as in boxes.json.")
    if out.exists() and out.stat().st_size:
        with out.open("rb") as existing:
            if DESCRIPTION.encode() not in existing.read(100):
                raise AskboxError(
                    f"{out} was not written by `askbox detect`. Choose another --out."
                )


def _named_files(paths: Sequence[Path]) -> list[tuple[str, Path]]:
    """Each with its path from the folder that all of them share."""
    paths = [Path(os.path.normpath(path.absolute())) for path in paths]
    root = os.path.commonpath([path if path.is_dir() else path.parent for path in paths])
    files = [
        f
        for path in paths
        for f in (
            files_under(path, {*IMAGE_SUFFIXES, *VIDEO_SUFFIXES}) if path.is_dir() else [path]
        )
    ]
    files = [file for file in dict.fromkeys(files) if not file.name.endswith(DRAWN_SUFFIX)]
    if not files:
        raise AskboxError(f"{root} holds no images or videos.")
    return [(file.relative_to(root).as_posix(), file) for file in files]


def _drawn(picture: Image.Image, found: Sequence[Detection], classes: list[str]) -> bytes:
    pen, unit = ImageDraw.Draw(picture), max(round(max(picture.size) / 400), 1)
    for each in reversed(found):
        colour = COLOURS[classes.index(each.label) % len(COLOURS)]
        text, size = f"{each.label} {each.score:.2f}", 6 + 4 * unit
        pen.rectangle(each.xyxy, outline=colour, width=unit + 1)
        pen.rectangle(pen.textbbox(each.xyxy[:2], text, font_size=size), colour)
        pen.text(each.xyxy[:2], text, "white", font_size=size)
    jpeg = io.BytesIO()
    picture.save(jpeg, "JPEG", quality=90)
    return jpeg.getvalue()
