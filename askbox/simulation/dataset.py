"""A COCO-format split as ground truth and as a source of images."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from askbox.answers import Box
from askbox.errors import AskboxError, UnreadableImage
from askbox.images import content_digest


@dataclass(frozen=True)
class Split:
    classes: list[str]
    category_ids: list[int]
    files: dict[int, Path]
    sizes_wh: dict[int, tuple[int, int]]
    objects: dict[int, list[Box]]
    ignored: dict[int, list[Box]]  # iscrowd: neither labelled nor scored
    _digests: dict[int, str] = field(default_factory=dict)

    @classmethod
    def load(cls, path: Path) -> "Split":
        """Reads a COCO file whose images are in `images/` beside it."""
        try:
            coco = json.loads(path.read_bytes())
            ids = [category["id"] for category in coco["categories"]]
            split = cls(
                [category["name"] for category in coco["categories"]],
                ids,
                {i["id"]: path.parent / "images" / i["file_name"] for i in coco["images"]},
                {i["id"]: (i["width"], i["height"]) for i in coco["images"]},
                {i["id"]: [] for i in coco["images"]},
                {i["id"]: [] for i in coco["images"]},
            )
            for each in coco["annotations"]:
                (x, y, w, h), (width, height) = each["bbox"], split.sizes_wh[each["image_id"]]
                xyxy = (x / width, y / height, (x + w) / width, (y + h) / height)
                group = split.ignored if each.get("iscrowd") else split.objects
                group[each["image_id"]].append(Box(xyxy, ids.index(each["category_id"])))
        except OSError as error:
            raise AskboxError(f"Cannot read {path}: {error.strerror}.") from error
        except (KeyError, TypeError, ValueError, ZeroDivisionError) as error:
            raise AskboxError(f"{path} is not a COCO detection file: {error!r}.") from error
        return split

    def read(self, image: int) -> bytes:
        try:
            content = self.files[image].read_bytes()
        except OSError as error:
            raise UnreadableImage(f"{self.files[image]}: {error.strerror}") from error
        self._digests[image] = content_digest(content)
        return content

    def digest(self, image: int) -> str | None:
        return self._digests.get(image)
