"""Reconciling a project: reading its answers, running rounds and publishing the queue."""
