from .restore import run_folder

__all__ = ["run_folder"]
