"""The routes that the page calls. Each reaches only the files and jobs of the visitor who calls it."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import quote, urlsplit

from fastapi import APIRouter, HTTPException, Query, Request, UploadFile
from fastapi.responses import FileResponse

from ..core.console import Monitor
from ..core.errors import CodeFormerError, InputError, OutputError
from .album import Albums
from .album_view import album_view
from .controls import FieldError, read_controls
from .corrections import for_the_panel
from .errands import Answer, Errands
from .gate import ANONYMOUS
from .one_photo import OnePhoto
from .photo_view import photo_view
from .scratch import ExpiredError
from .settings import is_loopback
from .state import State, Upload
from .uploads import split
from .views import slots
from .workspace import Visit, Workspace


def _visitor(request: Request) -> str:
    if request.state.visitor == ANONYMOUS:
        raise HTTPException(401, "Open the page first, and allow its cookie.")
    return request.state.visitor


Verb = Literal["file", "keep", "split", "load", "start", "stop", "resume", "zip"]
Asker = Annotated[str, Query(pattern="^[0-9a-f]{8,64}$")]
"""Stays the same while the page repeats a question."""


class Routes:
    def __init__(self, workspace: Workspace, port: int) -> None:
        self._workspace, self._scratch, self._port = workspace, workspace.scratch, port
        self._albums, self.errands = Albums(workspace), Errands(workspace.scratch.closing)
        self.router = APIRouter(prefix="/demo")
        for route in self.upload, self.view, self.aside:
            self.router.post(f"/{route.__name__}")(route)
        self.router.post("/do/{verb}")(self.do)
        self.router.get("/files/{entry}/{name}")(self.file)

    def upload(self, request: Request, name: str, file: UploadFile) -> Upload:
        try:
            return self._visit(request, State()).add(name, file.file)
        except OutputError as error:
            raise HTTPException(507, self._scratch.public(error)) from error

    def view(self, request: Request, asker: Asker, state: State) -> Answer:
        """What to show. Without `slots`, the page keeps what it has."""
        visit, choices, answer = self._visit(request, state), None, Answer()
        try:
            try:
                choices = read_controls(self._workspace, state)
            except FieldError as error:
                answer = {"faults": error.faults, "error": str(error)}
            if choices and state.tab != "album":
                return self.errands.ask((visit.visitor, asker), state, partial(photo_view, visit, choices))
        except ExpiredError as error:
            return {"slots": slots("failure", expired=error)}
        except CodeFormerError as error:
            return {"slots": slots("failure", visit=visit, cause=self._scratch.public(error))}
        self.errands.drop((visit.visitor, asker))
        if state.tab == "album":
            answer |= album_view(visit, self._albums.of(visit.visitor), choices)
        return answer

    def aside(self, request: Request, state: State) -> Answer:
        """What holds on every tab."""
        visit = self._visit(request, state)
        jobs = self._albums.of(visit.visitor)
        shown = slots("aside", jobs=jobs, local=visit.local, limits=self._workspace.limits)
        return {"slots": shown, "running": any(job.running for job in jobs)}

    def do(self, request: Request, asker: Asker, verb: Verb, of: str, state: State) -> Answer:
        visitor = (visit := self._visit(request, state)).visitor
        errand = partial(self.errands.ask, (visitor, asker), state)

        def made(monitor: Monitor) -> OnePhoto:
            return OnePhoto(visit, read_controls(self._workspace, state), monitor)

        try:
            match verb, state.photo:
                case "file", _:
                    return errand(lambda m: _link(made(m).file(of)))
                case "keep", Upload(drop=drop):
                    return errand(
                        lambda m: {"uploads": [visit.add(*f, drop) for f in made(m).corrections().items()]}
                    )
                case "split", Upload() as scan:
                    return errand(lambda m: {"uploads": list(split(visit, scan, state.edits.beside, m))})
                case "load", Upload() as photo:
                    path = visit.path(photo, state.edits.beside)
                    return {"controls": for_the_panel(self._workspace, state.controls.get("weights"), path)}
                case "start", _:
                    self._albums.start(visit, asker, read_controls(self._workspace, state))
                case "stop", _:
                    self._albums.job(visitor, of).stop.set()
                case "resume", _:
                    self._albums.go_on(visitor, of)
                case "zip", _:
                    return _link(self._albums.archive(visitor, of))
        except CodeFormerError as error:
            return {"error": self._scratch.public(error)}
        return {}

    def file(self, request: Request, entry: str, name: str) -> FileResponse:
        try:
            path = self._scratch.find(_visitor(request), entry, name)
        except InputError as error:
            raise HTTPException(404, "You have no such file here.") from error
        return FileResponse(path, filename=path.name, media_type="application/octet-stream")

    def _visit(self, request: Request, state: State) -> Visit:
        """A proxy connects from this machine too, so the address in the visitor's browser decides."""
        page = urlsplit(request.headers.get("origin", ""))
        hosts = page.hostname or "", self._workspace.limits.host
        local = all(map(is_loopback, hosts)) and page.netloc.endswith(f":{self._port}")
        return Visit(self._workspace, _visitor(request), local, state)


def _link(path: Path) -> Answer:
    return {"file": f"demo/files/{path.parent.name}/{quote(path.name)}"}
