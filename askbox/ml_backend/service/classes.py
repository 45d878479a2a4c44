"""Asking the admin what became of a class, and taking the answer."""

from collections.abc import Mapping
from shlex import quote

from askbox.core.errors import AskboxError
from askbox.label_config.state import State
from askbox.ml_backend.service.project import Project


def class_questions(project: Project) -> list[str]:
    """What askbox cannot tell about the classes, each with the commands that answer it."""
    command = f"askbox classes {project.id}"
    guessed = [
        f"The answers for {each.names[1]!r} now count as {each.title!r}. To confirm that it was "
        f"renamed, run `{command} {quote(f'{each.names[1]}={each.names[0]}')}`. "
        f"If it was replaced, run `{command} {quote(f'{each.names[1]}=')}`."
        for each in project.classes.current
        if each.renamed_at
    ]
    return guessed + [
        f"{name!r} is no longer a class. Its answers are kept, and its images count as partial. "
        f"If it was renamed, run `{command} {quote(f'{name}=')}NEW_NAME`. "
        f"If it is gone, run `{command} {quote(f'{name}=')}`."
        for name in sorted(project.tasks.reader.lost)
    ]


def settle_classes(project: Project, fates: Mapping[str, str]) -> None:
    """`fates` holds each old name's new one, or "" for a class that is gone. All apply, or none."""

    def settled(state: State) -> State:
        classes = state.classes
        for old, new in fates.items():
            classes = classes.renamed(old, new) if new else classes.without(old)
        return state.changed(classes=classes)

    project.connected_state()
    project.sync()
    project.change_state(settled)
    project.sync()


def read_fate(typed: str, project: Project) -> tuple[str, str]:
    """Splits OLD=NEW at the "=" that leaves a class or nothing, since a name may hold one too."""
    splits = [(typed[:i].strip(), typed[i + 1 :].strip()) for i, c in enumerate(typed) if c == "="]
    if not splits or not splits[0][0]:
        raise AskboxError(f"Write {typed!r} as OLD=NEW for a rename, or as OLD= for a removal.")
    names = {"", *project.interface.classes, *project.interface.titles}
    return next((pair for pair in splits if pair[1] in names), splits[0])
