"""Importing a command only when it is asked for.

That keeps `detect` quick and small, and lets it run in the light install, which lacks the packages
that most other commands import.
"""

from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperGroup
from typer.main import get_command

from askbox.core.errors import AskboxError

ANY_ARGUMENTS = {"allow_extra_args": True, "ignore_unknown_options": True}


def lazy_group(functions: Sequence[str]) -> type[TyperGroup]:
    """A group of the functions that are named as "module.function" within askbox.cli."""

    class LazyGroup(TyperGroup):
        def __init__(self, **options: Any) -> None:
            options["commands"] = _Commands(functions)
            super().__init__(**options)

    return LazyGroup


def missing_package(error: ModuleNotFoundError) -> str:
    return (
        f"This needs the full install, since the module {error.name} is missing. "
        "Run `pip install .` in askbox's folder."
    )


class _Commands(Mapping[str, Any]):
    def __init__(self, functions: Sequence[str]) -> None:
        pairs = [each.split(".") for each in functions]
        self._places = {name.rstrip("_").replace("_", "-"): (at, name) for at, name in pairs}

    def __getitem__(self, name: str) -> Any:
        module, function = self._places[name]
        single = typer.Typer(add_completion=False)
        try:
            single.command(name)(getattr(import_module(f"askbox.cli.{module}"), function))
        except ModuleNotFoundError as error:
            problem = missing_package(error)

            @single.command(name, context_settings=ANY_ARGUMENTS)
            def unavailable() -> None:
                """Needs the full install."""
                raise AskboxError(problem)

        return get_command(single)

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)
