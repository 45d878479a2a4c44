"""8-bit copies for annotators, of the files that a browser shows black or not at all."""

import base64

from askbox.core.answers import Ask
from askbox.datasets.pictures import portable
from askbox.label_config.interface import data_keys, parse
from askbox.label_config.work_config import with_value
from askbox.ml_backend.service.project import Project
from askbox.ml_backend.service.work_project import source_data
from askbox.questions.results import Json


def shown_data(project: Project, ask: Ask) -> Json:
    """The data of the user's task, with an image that a browser can show. Raises UnreadableImage.

    Call `Project.reread` first. A rendition serves only for display: answers, features and
    exports all go by the original file.
    """
    data = source_data(project, ask.image)
    if ask.kind.is_question or project.images.digest(ask.image) not in project.unshowable:
        return data
    return with_value(data, project.interface.image_key, _rendition(project, ask.image))


def _rendition(project: Project, image: int) -> str:
    """Its address. Label Studio stores uploads only for a project that has a single data key.

    So the file goes to the user's project, without a task, or else into the address itself.
    """
    is_inline = len(data_keys(parse(project.fields["label_config"]))) > 1
    original = project.images.read(image)
    content, suffix, _ = portable(original, jpeg=is_inline, display_range=project.display_range)
    if is_inline:
        return f"data:image/jpeg;base64,{base64.b64encode(content).decode()}"
    return project.studio.upload(project.id, [(f"askbox-{image}{suffix}", content)])[0]
