"""The admin's view of a project, served by the backend."""
