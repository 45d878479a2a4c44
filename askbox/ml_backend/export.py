"""Exporting a live project."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from askbox.answers import Box
from askbox.detector.clicks import SizePrior, boxes_for_clicks
from askbox.detector.model import Model
from askbox.detector.pretrained import Pretrained
from askbox.detector.training import size_prior
from askbox.errors import UnreadableImage
from askbox.exports import coco
from askbox.exports.dataset import file_stem, labelled_image
from askbox.exports.pictures import portable
from askbox.files import write_atomically
from askbox.knowledge import Knowledge
from askbox.label_config.templates import category_ids
from askbox.loop import learn
from askbox.ml_backend.project import Project
from askbox.ml_backend.rounds import feature_store, latest_model
from askbox.progress import Track


@dataclass(frozen=True)
class Exported:
    entries: list[coco.Entry]
    left_out: int  # images with answers that were not written
    problems: dict[int, str]  # by task id


def export_coco(
    project: Project, networks: Pretrained, folder: Path, partial: bool, track: Track
) -> Exported:
    coco.check_destination(folder)
    ids = category_ids(project.fields["label_config"])
    project.sync()
    situation, store = project.situation(), feature_store(project, networks)
    problems = dict(project.work.problems)

    @cache
    def box_maker() -> tuple[Model, SizePrior]:
        model = latest_model(project, networks) or learn(situation, store, track, problems)[1].model
        return model, size_prior(situation.known, len(situation.classes))

    def click_boxes(image: int, known: Knowledge) -> tuple[Box, ...]:
        if not situation.can_train:
            problems[image] = "its clicks cannot become boxes before some boxes are drawn"
            return ()
        model, prior = box_maker()
        return boxes_for_clicks(model, model.grid(store, image), known, prior)

    entries = []
    for number in track(sorted(situation.known), "Exporting images"):
        try:
            if image := labelled_image(situation, number, click_boxes, partial):
                content, suffix, size_wh = portable(project.read(number))
                name = file_stem(number, project.work.urls[number]) + suffix
                write_atomically(folder / "images" / name, content)
                entries.append(coco.Entry(image, name, size_wh))
        except UnreadableImage as error:
            problems[number] = f"image skipped: {error}"
    (folder / "images").mkdir(parents=True, exist_ok=True)
    coco.write_annotations(folder, entries, list(zip(ids, project.interface.titles, strict=True)))
    return Exported(entries, len(situation.known) - len(entries), problems)
