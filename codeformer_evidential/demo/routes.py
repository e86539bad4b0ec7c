"""The routes that the page calls. Each reaches only the files and jobs of the visitor who calls it."""

import hashlib
import secrets
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import quote

from fastapi import APIRouter, Depends, HTTPException, Query, Request
from fastapi.responses import FileResponse
from starlette.requests import ClientDisconnect

from ..core.errors import CodeFormerError, InputError, OutputError
from .album import ARCHIVE, Albums
from .controls import FieldError, read_controls
from .errands import Answer, Errands
from .gate import ANONYMOUS
from .many_photos import album_view
from .one_photo import OnePhoto
from .scratch import ExpiredError, file_name
from .state import State, Upload
from .views import note
from .workspace import Workspace


def _visitor(request: Request) -> str:
    if request.state.visitor == ANONYMOUS:
        raise HTTPException(401, "Open the page first, and allow its cookie.")
    return request.state.visitor


Visitor = Annotated[str, Depends(_visitor)]
Asker = Annotated[str, Query(pattern="^[0-9a-f]{8,64}$")]
"""Stays the same while the page repeats a question."""


class Routes:
    def __init__(self, workspace: Workspace, albums: Albums) -> None:
        self._workspace, self._albums, self.errands = workspace, albums, Errands(workspace.scratch.closing)
        self.router = APIRouter(prefix="/demo")
        self.router.put("/upload")(self.upload)
        self.router.post("/view")(self.view)
        self.router.post("/do/{verb}")(self.do)
        self.router.get("/files/{entry}/{name}")(self.file)

    async def upload(self, visitor: Visitor, name: str, request: Request) -> Upload:
        """The entry is named after the content, so a photo that is added again finds its brush strokes."""
        scratch, limit = self._workspace.scratch, self._workspace.limits.max_upload_mb
        content = hashlib.sha256()
        try:
            with scratch.holding(visitor, secrets.token_hex()) as folder:
                with (partial := folder / "partial").open("wb") as file:
                    async for part in request.stream():
                        if file.tell() + len(part) > limit * 2**20:
                            raise HTTPException(
                                413, f"It is above the limit of {limit} MB (--max-upload-mb)."
                            )
                        content.update(part)
                        file.write(part)
                with scratch.holding(visitor, content.hexdigest()) as entry:
                    partial.replace(entry / file_name(name))
        except (ClientDisconnect, OutputError) as error:
            raise HTTPException(507, str(error)) from error
        return Upload(entry=entry.name, name=name)

    def view(self, visitor: Visitor, asker: Asker, state: State) -> Answer:
        """What to show. Without `slots`, the page keeps what it has."""
        choices, answer = None, Answer()
        try:
            try:
                choices = read_controls(self._workspace, state)
            except FieldError as error:
                answer = {"faults": error.faults, "error": str(error)}
            if choices and state.tab != "album":
                work = OnePhoto(self._workspace, visitor, state, choices).view
                return self.errands.ask((visitor, asker), state, work)
        except ExpiredError as error:
            return {"slots": {"message": note(f"{error} Add it again above: your choices are kept.")}}
        except CodeFormerError as error:
            failure = (
                "These could not be compared." if state.tab == "audit" else "This could not be restored."
            )
            return {"slots": {"message": note(f"{failure} {error}", "bad")}}
        self.errands.drop((visitor, asker))
        if state.tab == "album":
            answer |= album_view(self._workspace, visitor, state.album, self._albums.of(visitor), choices)
        return answer

    def do(
        self,
        visitor: Visitor,
        asker: Asker,
        verb: Literal["file", "start", "stop", "resume", "zip"],
        of: str,
        state: State,
    ) -> Answer:
        try:
            match verb:
                case "file":
                    photo = OnePhoto(self._workspace, visitor, state, read_controls(self._workspace, state))
                    return self.errands.ask((visitor, asker), state, lambda m: _link(photo.file(of, m)))
                case "start":
                    self._albums.start(visitor, asker, state.album, read_controls(self._workspace, state))
                case "stop":
                    self._albums.job(visitor, of).stop.set()
                case "resume":
                    self._albums.go_on(visitor, of)
                case "zip":
                    return _link(self._workspace.scratch.find(visitor, of, ARCHIVE))
        except CodeFormerError as error:
            return {"error": str(error)}
        return {}

    def file(self, visitor: Visitor, entry: str, name: str) -> FileResponse:
        try:
            path = self._workspace.scratch.find(visitor, entry, name)
        except InputError as error:
            raise HTTPException(404, "You have no such file here.") from error
        return FileResponse(path, filename=path.name, media_type="application/octet-stream")


def _link(path: Path) -> Answer:
    return {"file": f"demo/files/{path.parent.name}/{quote(path.name)}"}
