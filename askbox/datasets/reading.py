"""Telling a dataset's format."""

from pathlib import Path

from askbox.core.errors import AskboxError
from askbox.datasets.finder import IMAGE_SUFFIXES, files_under
from askbox.datasets.formats import coco, voc, yolo
from askbox.datasets.items import Dataset
from askbox.datasets.source import Format

READERS = {Format.COCO: coco.read, Format.YOLO: yolo.read, Format.VOC: voc.read}
BY_SUFFIX = {
    ".json": Format.COCO,
    ".xml": Format.VOC,
    **dict.fromkeys((".yaml", ".yml", ".txt", ".names"), Format.YOLO),
}


def read_dataset(path: Path, form: Format | None = None, images: Path | None = None) -> Dataset:
    if not path.exists():
        raise AskboxError(f"{path} does not exist.")
    dataset = READERS[form or _format_of(path)](path, images)
    if not dataset.items:
        first = next((f" ({name}: {why})" for name, why in dataset.problems.items()), "")
        raise AskboxError(f"None of the images of {path} were found{first}. Try --images.")
    return dataset


def _format_of(path: Path) -> Format:
    files = files_under(path, BY_SUFFIX) if path.is_dir() else [path]
    found = {BY_SUFFIX.get(file.suffix.lower()) for file in files} - {None}
    if path.is_dir():
        stems = {file.stem for file in files_under(path, IMAGE_SUFFIXES)}
        has_labels = any(file.suffix.lower() == ".txt" and file.stem in stems for file in files)
        found.discard(Format.YOLO)
        if (has_labels or not found) and yolo.names_file(path.absolute()):
            found.add(Format.YOLO)
    if len(found) > 1:  # notes and provenance come as JSON beside the other formats
        found.discard(Format.COCO)
    if len(found) == 1 and (form := found.pop()):
        return form
    raise AskboxError(
        f"Cannot tell the format of {path}. Give a COCO file, a YOLO folder with data.yaml or a "
        "folder of Pascal VOC files, or add --format."
    )
