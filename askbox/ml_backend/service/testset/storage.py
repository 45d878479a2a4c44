"""A test set's folder. It holds copies of the images, so the dataset may move or go."""

import uuid
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from askbox.core.answers import Box
from askbox.core.depth import DisplayRange
from askbox.core.errors import AskboxError, from_newer_askbox
from askbox.core.files import write_atomically
from askbox.core.images import content_digest, decode, read_image_file
from askbox.core.progress import Track
from askbox.core.sampling import shuffled
from askbox.datasets.ground_truth import GroundTruth
from askbox.evaluation.copies import thumbnail

TEST_SET_FORMAT = 1
FOLDER = "test-set"  # in the project's folder; also the name of its lock
MAX_IMAGES = 1000  # their features must stay in the cache, beside the pool's


class Record(BaseModel):
    """One of the folder's JSON files."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    format: int = TEST_SET_FORMAT


class DamagedTestSet(AskboxError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is damaged or gone. Give the project its test set again.")


def read_record[R: Record](kind: type[R], path: Path) -> R:
    try:
        content = path.read_bytes()
        if Record.model_validate_json(content).format > TEST_SET_FORMAT:
            raise from_newer_askbox(f"{path} was written by")
        return kind.model_validate_json(content)
    except (FileNotFoundError, ValidationError) as error:
        raise DamagedTestSet(path) from error


def write_record(record: Record, path: Path) -> None:
    write_atomically(path, record.model_dump_json().encode())


class StoredImage(BaseModel):
    model_config = Record.model_config

    name: str
    digest: str
    thumbnail: bytes
    objects: list[Box]
    ignored: list[Box]


class Contents(Record):
    id: str  # new each time that a test set is given
    source: str
    split: str | None
    classes: list[str]
    images: list[StoredImage]
    notices: list[str]


class RoundDetections(Record):
    """All that one round's model found, so that it can be scored again without the model."""

    classes: list[str]  # the project's keys, by the boxes' labels
    boxes: dict[int, list[Box]] = Field(default_factory=dict)  # by image


class StoredTestSet:
    """An ImageSource, whose images go by their places in `contents.images`."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.contents = folder, read_record(Contents, folder / "set.json")

    @classmethod
    def write(
        cls,
        folder: Path,
        truth: GroundTruth,
        source: Path,
        display_range: DisplayRange | None,
        track: Track,
    ) -> Self:
        notices, count = list(truth.notices), len(truth.images)
        if count > MAX_IMAGES:
            notices.append(f"A random {MAX_IMAGES:,} of its {count:,} images are used.")
        images = []
        for place in track(sorted(shuffled(range(count))[:MAX_IMAGES]), "Copying the test images"):
            image = truth.images[place]
            content = read_image_file(image.file)
            images.append(
                StoredImage(
                    name=_as_text(image.name),
                    digest=content_digest(content),
                    thumbnail=thumbnail(decode(content, to_8_bits=display_range)),
                    objects=image.objects,
                    ignored=image.ignored,
                )
            )
            write_atomically(folder / "images" / images[-1].digest, content)
        contents = Contents(
            id=uuid.uuid4().hex,
            source=_as_text(str(source.absolute())),
            split=truth.split,
            classes=truth.classes,
            images=images,
            notices=list(map(_as_text, notices)),
        )
        write_record(contents, folder / "set.json")
        return cls(folder)

    def digest(self, image: int) -> str:
        return self.contents.images[image].digest

    def read(self, image: int) -> bytes:
        path = self.folder / "images" / self.digest(image)
        if not path.is_file() or content_digest(content := path.read_bytes()) != path.name:
            raise DamagedTestSet(path)
        return content

    def detections_file(self, round_number: int) -> Path:
        return self.folder / "detections" / f"round-{round_number}.json"


def _as_text(name: str) -> str:
    """A file's name may hold bytes that JSON cannot."""
    return name.encode(errors="replace").decode()
