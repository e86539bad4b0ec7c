"""A static page for reviewing a folder of results, the most doubtful first."""

from .page import write_report
from .previews import preview_files, write_previews

__all__ = ["preview_files", "write_previews", "write_report"]
