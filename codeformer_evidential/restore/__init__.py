"""The restoration pipeline: its stages, its tasks, and the `Restorer` that assembles it."""
