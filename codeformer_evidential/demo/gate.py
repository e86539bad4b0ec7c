"""Who may come in, and who they are. It stands before every route, Gradio's own included."""

import asyncio
import secrets
from functools import partial

from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.sessions import SessionMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import request_response
from starlette.types import ASGIApp, Receive, Scope, Send

from ..batch.report.page import asset
from .views import TEMPLATES

ANONYMOUS = "anonymous"
"""The visitor that a program with no cookie is, where there is no password."""

_COOKIE_SECONDS, _LONGEST_FORM, _SECONDS_A_GUESS = 30 * 24 * 3600, 4096, 1


class Gate:
    """A visitor is a browser with a session. Routes find it in `request.state.visitor`.

    The session comes with the password, or with the page if there is none. Gradio's own login would leave
    its files and our routes open, and tells visitors apart only by a user name.
    """

    def __init__(self, app: ASGIApp, password: str, port: int) -> None:
        self._app, self._password, self._guessing = app, password, asyncio.Lock()
        self._login = RequestBodyLimitMiddleware(request_response(self._log_in), _LONGEST_FORM)
        # A host's ports share their cookies.
        sessions = partial(
            SessionMiddleware, self._admit, secrets.token_hex(), f"codeformer-{port}", _COOKIE_SECONDS
        )
        self._plain, self._secure = sessions(), sessions(https_only=True)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        # A proxy need not say that it ended TLS, but a browser names its page's origin with every POST.
        schemes = (Request(scope).headers.get(name, "") for name in ("origin", "x-forwarded-proto"))
        secure = any(scheme.startswith("https") for scheme in schemes)
        return await (self._secure if secure else self._plain)(scope, receive, send)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, path, app = Request(scope), scope["path"], self._app
        visitor = request.session.get("visitor")
        if visitor and request.method == "POST":
            request.session["visitor"] = visitor  # Sends the cookie anew, now that its scheme is known.
        elif not (visitor or self._password) and path == "/":
            request.session["visitor"] = secrets.token_hex(16)
        if path == "/login":
            app = self._login
        elif self._password and not visitor:
            root, wrong = "../" * (path.count("/") - 1), "wrong" in request.query_params
            page = TEMPLATES.get_template("login.html").render(
                style=asset("common.css"), root=root, wrong=wrong
            )
            app = HTMLResponse(page, 401, {"cache-control": "no-store"})
        request.state.visitor = visitor or ANONYMOUS
        await app(scope, receive, send)

    async def _log_in(self, request: Request) -> Response:
        """A browser is sent on, so that Back never meets a posted form. `gradio_client` wants a status."""
        if request.method != "POST" or not self._password:
            return RedirectResponse("./", 303)
        given = str((await request.form()).get("password", ""))
        async with self._guessing:
            right = secrets.compare_digest(*(t.encode(errors="replace") for t in (given, self._password)))
            await asyncio.sleep(0 if right else _SECONDS_A_GUESS)
        if right:
            request.session["visitor"] = request.session.get("visitor") or secrets.token_hex(16)
        if "text/html" in request.headers.get("accept", ""):
            return RedirectResponse("./" if right else "./?wrong", 303)
        return Response(status_code=200 if right else 401)
