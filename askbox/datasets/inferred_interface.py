"""Working out the image, the controls and the classes of a JSON export that has no config."""

import re
from collections.abc import Iterator, Sequence

from askbox.core.errors import AskboxError
from askbox.datasets.finder import IMAGE_SUFFIXES
from askbox.label_config.classes import ClassTable
from askbox.label_config.marker import KEY, read_marker
from askbox.questions.clicks import POINT_LABEL
from askbox.questions.interface import Interface
from askbox.questions.pick_class import CLASS
from askbox.questions.results import Json

BOX, LABEL = "box", "label"  # stand in for the controls of a config that we do not have
CONTROLS = {"rectangle": BOX, "rectanglelabels": LABEL, "labels": LABEL}
OUTLINES = ("polygonlabels", "ellipselabels")
LOOKS_LIKE_IMAGE = re.compile(
    rf"^data:image/|({'|'.join(map(re.escape, IMAGE_SUFFIXES))})($|[?#&])", re.IGNORECASE
)


def results_of(tasks: Sequence[Json]) -> Iterator[Json]:
    return (item for task in tasks for each in task["annotations"] for item in each["result"] or ())


def inferred_interface(path: str, tasks: Sequence[Json], known: ClassTable) -> Interface:
    """The interface that the results imply. It renames the controls in `tasks` to match.

    The classes are the `known` ones, and then any others that the results name.
    """
    results = list(results_of(tasks))
    theirs = [item for item in results if not item["from_name"].startswith(KEY)]
    boxes = [item for item in theirs if _is_rectangle(item)]
    for item in boxes:
        item["from_name"] = CONTROLS[item["type"]]
    boxes = boxes or [item for item in theirs if _is_outline(item)]
    if not boxes:  # otherwise, their points are some other tool's
        for item in (each for each in theirs if each["type"] == "keypointlabels"):
            item["from_name"] = POINT_LABEL
            item["value"]["labels"] = item["value"].get("keypointlabels")
    if len(targets := {item["to_name"] for item in boxes}) > 1:
        raise AskboxError(f"{path} has boxes on {len(targets)} images of a task. Add --config.")

    found: list[object] = []
    for item in boxes + [each for each in results if each["from_name"] in (POINT_LABEL, CLASS)]:
        for key in ("rectanglelabels", *OUTLINES, "labels", "choices"):
            found += chosen if isinstance(chosen := item["value"].get(key), list) else [chosen]
    for marker in filter(None, (read_marker(task["data"]) for task in tasks)):
        found += [marker.label, *marker.shortlist, *(tile.label for tile in marker.tiles)]
    names = {name for name in found if isinstance(name, str) and not name.startswith(f"{KEY}_")}
    others = [n for n in sorted(names) if not any(known.meant_by(n, "", k) for k in (True, False))]
    if not others and not known.current:
        raise AskboxError(f"{path} holds no labelled rectangle, polygon or ellipse.")
    key = _image_key(path, tasks, targets)
    labels = (
        *({"value": each.title, "alias": each.names[0]} for each in known.current),
        *({"value": name} for name in others),
    )
    return Interface(min(targets, default=""), key, BOX, LABEL, labels)


def _is_rectangle(item: Json) -> bool:
    return item["type"] in CONTROLS and (item["type"] != "labels" or "height" in item["value"])


def _is_outline(item: Json) -> bool:
    has_outline = "points" in item["value"] or "radiusX" in item["value"]
    return has_outline and item["type"] in (*OUTLINES, "labels")


def refuse_lists(path: str, tasks: Sequence[Json]) -> None:
    for task in tasks:
        for key, value in task["data"].items():
            if isinstance(value, list) and any(LOOKS_LIKE_IMAGE.search(str(v)) for v in value):
                raise AskboxError(
                    f"Task {task['id']} of {path} has a list of images under {key!r}. "
                    "Lists of images are not supported: a task needs one image."
                )


def _image_key(path: str, tasks: Sequence[Json], tag_names: set[str]) -> str:
    texts = [pair for task in tasks for pair in _texts(task["data"])]
    likely = {key for key, text in texts if LOOKS_LIKE_IMAGE.search(text)}
    if not likely:
        refuse_lists(path, tasks)
    likely = likely or {key for key, text in texts if re.match(r"/|\w+://", text)}
    likely = likely or {key for key, _ in texts}
    if len(keys := likely & tag_names or likely) != 1:
        among = f"It could be under {' or '.join(sorted(keys))}. " * bool(keys)
        raise AskboxError(f"Cannot tell the image in the tasks of {path}. {among}Add --config.")
    return keys.pop()


def _texts(data: Json) -> Iterator[tuple[str, str]]:
    for key, value in data.items():
        if key == KEY or key.startswith(f"{KEY}_"):
            continue
        if isinstance(value, str):
            yield key, value
        elif isinstance(value, dict):
            yield from ((f"{key}.{k}", v) for k, v in value.items() if isinstance(v, str))
