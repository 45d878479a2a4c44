"""The latest round's diagnosis in the ledger."""

from itertools import islice

from askbox.core.answers import Box, Kind
from askbox.evaluation.diagnosis import DIAGNOSIS_FORMAT, Diagnosis
from askbox.ml_backend.service.project import Project

NOTE = "diagnosis"
MAX_REFUSALS = 48


def stored_diagnosis(project: Project) -> Diagnosis | None:
    """None until a round of this version of askbox has made one."""
    noted = project.ledger.note(NOTE, {})
    return Diagnosis.model_validate(noted) if noted.get("format") == DIAGNOSIS_FORMAT else None


def store_diagnosis(project: Project, diagnosis: Diagnosis, round_number: int) -> None:
    """Adds what only the backend knows. The project must have the classes of that round."""
    whole = diagnosis.model_copy(update={"round": round_number, "refusals": _refusals(project)})
    known = {image: project.tasks.pool.digests.get(image) for image in whole.pictured}
    digests = {image: digest for image, digest in known.items() if digest} | diagnosis.digests
    whole = whole.model_copy(update={"digests": digests})
    project.ledger.set_note(NOTE, whole.model_dump(mode="json"))


def _refusals(project: Project) -> list[tuple[int, int, Box]]:
    """The boxes that people last said "no" to."""
    refused = (
        (each.task, each.answer.image, box)
        for each in reversed(project.tasks.counted)
        if each.in_work and each.answer and each.answer.kind is Kind.YES_NO
        for box in each.answer.denied
        if box.label is not None
    )
    return list(islice(refused, MAX_REFUSALS))
