"""A kit's run: it keeps the clock, outlives any job that crashes or hangs, and publishes each checkpoint."""

import argparse
import json
import math
import multiprocessing
import os
import signal
import sys
import threading
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ...core.console import say
from ...core.errors import CodeFormerError, InputError, MissingExtraError, OutputError, SettingsError
from ...core.files import PRIVATE, write_file
from ...core.locks import only_writer
from ...evaluation.paired import judge
from . import parts

_MODEL = "model.safetensors"
_ATTEMPTS = 3
_FINISHING_SHARE = 0.2
_STALLED = 8 * 60
"""Seconds by which a checkpoint may be late. Compiling takes about 180."""

_REFUSED, _LATE = 2, -1000
"""A job's status if no other attempt could do better, and if it had to be stopped."""


@dataclass(slots=True)
class _Record:
    seconds: float = 0.0
    attempt: int = 0
    trained: bool = False
    notes: list[str] = field(default_factory=list)


def latest_model(run: Path, before: int = _ATTEMPTS) -> Path | None:
    paths = (run / f"attempt-{attempt}" / _MODEL for attempt in reversed(range(before)))
    return next(filter(Path.exists, paths), None)


class Supervisor:
    def __init__(self, kit: Path, arguments: argparse.Namespace, started: float) -> None:
        self.kit, self.run, self.arguments = kit, kit / "run", arguments
        self.record = _Record(**self._stored("record") or {})
        self.origin, self.budget = started - self.record.seconds, 60 * arguments.minutes
        self.deadline = self.origin + self.budget
        self.published: object = None
        self.index = arguments.output / parts.RESULT_INDEX
        if self.index.exists() and parts.read_index(self.index).get("kit") != kit.name:
            raise OutputError(f"{arguments.output} holds another kit's result. Choose another folder.")
        arguments.output.mkdir(parents=True, exist_ok=True)

    def __call__(self) -> int:
        """0 if the model was calibrated and compared, and 1 if it was only trained."""
        if not self.record.trained:
            self._train()
        self._publish()
        if not (trained := latest_model(self.run)):
            raise InputError("No checkpoint was made. Mend the cause above, or give more --minutes.")
        if (costs := self._stored("measure")) and not self._stored("finish"):
            self._job("finish", self.deadline, trained, costs, self.deadline - 0.01 * self.budget)
        self._publish()
        say(f"After {self.record.seconds / 60:.1f} minutes, {self.arguments.output} holds the result.")
        if not (comparison := self._stored("finish")):
            say("It was not compared. `kit install` does what is left, given --data and --validation.")
            return 1
        for finding in judge(comparison["new"]["scores"], comparison["old"]["scores"])[1]:
            say(finding)
        return 0

    def _train(self) -> None:
        if not self._stored("measure") and not latest_model(self.run):
            self._job("measure", time.time() + 0.4 * self.budget)
        # If those steps cannot run here, training takes their time too.
        least = sum((self._stored("measure") or {}).values())
        reserve = max(_FINISHING_SHARE * self.budget, 1.5 * least + 30) if least else 0.03 * self.budget
        if not latest_model(self.run):  # The other steps can be made up for at home, and training cannot.
            reserve = min(reserve, 0.75 * (self.deadline - time.time()))
        end, grace = self.deadline - reserve, max(reserve - 1.2 * least, 0.03 * self.budget)
        while self.record.attempt < _ATTEMPTS and time.time() < end:
            earlier = latest_model(self.run, self.record.attempt)
            if self._job("train", end + grace, self.record.attempt, earlier, end) in (0, _REFUSED):
                break
            self.record.attempt += 1
        self.record.trained = latest_model(self.run) is not None
        if not self.record.trained:  # So that the command can be given again, once the cause is mended.
            self.record.attempt = 0

    def _job(self, name: str, deadline: float, *arguments: Any) -> int:
        say(f"{(time.time() - self.origin) / 60:.1f} of {self.budget / 60:g} minutes: {name}.")
        context = multiprocessing.get_context("spawn")
        process = context.Process(target=_work, args=(name, self.kit, self.arguments.device, *arguments))
        process.start()
        interval = json.loads((self.kit / "config.json").read_bytes()).get("check_minutes") or 3
        patience, active = _STALLED + 60 * interval if name == "train" else math.inf, time.time()
        try:
            while process.exitcode is None and time.time() < min(deadline, active + patience):
                process.join(1)
                active = time.time() if self._publish() else active
            status = _LATE if process.exitcode is None else process.exitcode
        finally:
            process.kill()
            process.join()
        if status:
            outcome = "ran out of time" if status == _LATE else f"failed with status {status}"
            self.record.notes.append(f"The job '{name}' {outcome}.")
            say(self.record.notes[-1])
        return status

    def _stored(self, name: str) -> Any:
        path = self.run / f"{name}.json"
        return json.loads(path.read_bytes()) if path.exists() else None

    def _publish(self) -> bool:
        """Save the record, and the model if there is news of it."""
        self.record.seconds = time.time() - self.origin
        _store(self.run, "record", asdict(self.record))
        if not (trained := latest_model(self.run)):
            return False
        model = self.run / _MODEL if (self.run / _MODEL).exists() else trained
        log = trained.with_name("log.jsonl")
        more = {"notes": list(self.record.notes), "comparison": self._stored("finish")}
        more["log"] = [json.loads(line) for line in log.read_bytes().splitlines()] if log.exists() else []
        if (news := (model, model.stat().st_mtime_ns, more)) == self.published:
            return False
        with model.open("rb") as file:
            size = math.ceil(self.arguments.part_size * parts.MEBIBYTE)
            parts.split(file, self.index, size, kit=self.kit.name, **more)
        for sheet in sorted(trained.parent.glob("samples/*.jpg"))[-1:]:
            write_file(self.arguments.output / "samples.jpg", sheet.read_bytes(), "sample sheet", aside=True)
        self.published = news
        return True


def _store(run: Path, name: str, value: Any) -> None:
    write_file(run / f"{name}.json", json.dumps(value).encode(), PRIVATE)


def _work(name: str, kit: Path, *arguments: Any) -> None:
    """In a job's process, which alone imports torch. What the job returns is stored under its name."""

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        from . import jobs

        _store(kit / "run", name, getattr(jobs, name)(kit, *arguments))
    except CodeFormerError as error:
        say(f"error: {error}", stderr=True)
        sys.exit(_REFUSED if isinstance(error, SettingsError | InputError | MissingExtraError) else 1)


def main(kit: Path, arguments: argparse.Namespace, started: float) -> int:
    try:
        with only_writer(kit / "run"):
            return Supervisor(kit, arguments, started)()
    except (CodeFormerError, parts.PartsError, OSError) as error:
        say(f"error: {error}", stderr=True)
        return 2
    except KeyboardInterrupt:
        say("Interrupted.", stderr=True)
        return 130
