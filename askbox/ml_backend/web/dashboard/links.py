"""Addresses in Label Studio, for a person's browser."""

from dataclasses import dataclass

from askbox.label_config.label_stream import stream_path
from askbox.ml_backend.service.project import Project


@dataclass(frozen=True)
class StudioLinks:
    project: Project

    @property
    def root(self) -> str:
        public = self.project.environment.askbox_public_studio_url
        return str(public or self.project.studio.url).rstrip("/")

    @property
    def label_stream(self) -> str:
        return f"{self.root}/{stream_path(self.project.work['id'])}"

    def tasks(self, project_id: int) -> str:
        return f"{self.root}/projects/{project_id}/data"

    def task(self, number: int) -> str:
        """A task of either project."""
        work = self.project.work_fields
        project_id = work["id"] if work and number in self.project.tasks.work else self.project.id
        return f"{self.tasks(project_id)}?task={number}"
