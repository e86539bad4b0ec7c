"""The console that progress bars draw on. It stands apart so that `--help` need not import rich."""

from rich.console import Console

from .terminal import discard


class LastingConsole(Console):
    """Rich's own console exits the program when its pipe closes."""

    def on_broken_pipe(self) -> None:
        discard(self.file)
