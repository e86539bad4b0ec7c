"""Who may come in, and who they are. It stands before every route, Gradio's own included."""

import asyncio
import hashlib
import hmac
import secrets
from pathlib import Path
from string import Template
from urllib.parse import parse_qs

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..batch.report.page import asset
from .settings import DemoSettings, is_loopback

ANONYMOUS = "anonymous"
"""The visitor that a program with no cookie is, where there is no password."""

_COOKIE_SECONDS, _LONGEST_FORM, _SECONDS_A_GUESS = 30 * 24 * 3600, 4096, 1
_LOGIN = Template(Path(__file__).with_name("login.html").read_text(encoding="utf-8"))


class Gate:
    """A visitor is a browser that holds one of our signed cookies. Routes find it in `request.state.visitor`.

    The cookie comes with the password, or with the page if there is none.
    """

    def __init__(self, app: ASGIApp, settings: DemoSettings, port: int) -> None:
        self._app, self._settings = app, settings
        # A host's ports share their cookies.
        self._cookie, self._key = f"codeformer-{port}", secrets.token_bytes()
        self._guessing = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        visitor = self._visitor(request)
        if refusal := await self._refusal(request, visitor):
            return await refusal(scope, receive, send)

        async def send_with_cookie(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(self._new_cookie())
            await send(message)

        request.state.visitor = visitor or ANONYMOUS
        return await self._app(scope, receive, send if visitor or scope["path"] != "/" else send_with_cookie)

    async def _refusal(self, request: Request, visitor: str | None) -> Response | None:
        if self._settings.password:
            if (request.method, request.scope["path"]) == ("POST", "/login"):
                return await self._log_in(request)
            return None if visitor else _login_page("")
        # Another site cannot reach the demo by pointing its own name at this machine.
        host = request.url.hostname or ""
        known = is_loopback(host) or (self._settings.share and host.endswith(".gradio.live"))
        return None if known else PlainTextResponse("The demo answers only to its own address.", 400)

    async def _log_in(self, request: Request) -> Response:
        """Takes the form that `gradio_client` sends too."""
        form = b""
        async for part in request.stream():
            if len(form := form + part) > _LONGEST_FORM:
                return PlainTextResponse("That is too long for a password.", 413)
        given = parse_qs(form.decode(errors="replace")).get("password", [""])[0]
        async with self._guessing:
            if not hmac.compare_digest(self._signature(given), self._signature(self._settings.password)):
                await asyncio.sleep(_SECONDS_A_GUESS)
                return _login_page('<p class="note bad" role="alert">That is not the password.</p>')
        cookie = {} if self._visitor(request) else self._new_cookie()
        return HTMLResponse('<meta http-equiv="refresh" content="0; ./">', headers=cookie)

    def _visitor(self, request: Request) -> str | None:
        visitor, _, signature = request.cookies.get(self._cookie, "").partition(".")
        return visitor if hmac.compare_digest(signature.encode(), self._signature(visitor).encode()) else None

    def _new_cookie(self) -> dict[str, str]:
        visitor = secrets.token_hex(16)
        terms = f"Max-Age={_COOKIE_SECONDS}; Path=/; HttpOnly; SameSite=Lax"
        return {"set-cookie": f"{self._cookie}={visitor}.{self._signature(visitor)}; {terms}"}

    def _signature(self, text: str) -> str:
        return hmac.new(self._key, text.encode(errors="replace"), hashlib.sha256).hexdigest()


def _login_page(note: str) -> Response:
    return HTMLResponse(_LOGIN.substitute(style=asset("common.css"), note=note), 401)
