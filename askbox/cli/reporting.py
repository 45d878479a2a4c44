"""The command that writes a project's dashboard to a file."""

from pathlib import Path
from typing import Annotated

import typer

from askbox.cli.common import ProjectId, open_project
from askbox.cli.console import say, track
from askbox.core.errors import AskboxError
from askbox.core.files import write_atomically


def report(
    project_id: ProjectId,
    out: Annotated[Path, typer.Option(help="The HTML file to write. It holds its own pictures.")],
    csv: Annotated[Path | None, typer.Option(help="A folder for the tables, as CSV files.")] = None,
) -> None:
    """Write the accuracy, the classes and the model's mistakes as one HTML file."""
    if out.is_dir():
        raise AskboxError(f"{out} is a folder. Give --out a file, as in {out / 'report.html'}.")
    if csv and (csv == out or csv.is_file()):
        raise AskboxError(f"{csv} is a file. Give --csv a folder, since there are several tables.")
    project = open_project(project_id)
    project.sync()
    from askbox.ml_backend.web.dashboard.report import Report

    made = Report.of(project, track)
    write_atomically(out, made.html())
    say(f"Wrote {out}.")
    if csv:
        for name, content in (files := made.csv_files()).items():
            write_atomically(csv / name, content)
        say(f"Wrote {len(files)} tables to {csv}.")
