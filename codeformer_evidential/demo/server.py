"""Serving the page, and leaving nothing behind."""

import os
import re
import secrets
import socket
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import Any

import gradio as gr
import uvicorn
from fastapi import Depends, FastAPI
from starlette.datastructures import MutableHeaders
from starlette.middleware import Middleware
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..core.console import say
from ..core.errors import OutputError, SettingsError
from ..restore.restorer import Restorer
from .api import checking_requests
from .gate import Gate
from .page import CSS, HEAD, THEME, build_page
from .routes import Routes
from .scratch import Scratch
from .settings import DemoSettings
from .workspace import Workspace

_PORTS = range(7860, 7960)
_EVERYWHERE, _FORM_BYTES = ("0.0.0.0", "::"), 4096


@contextmanager
def serving(restorers: Mapping[str, Restorer], settings: DemoSettings) -> Iterator[str]:
    """Yield the page's address. `restorers` are by the value of `--weights`; the first is preselected."""
    for restorer in restorers.values():
        _ = restorer.detector  # A missing detector is an error now, not at the first photo.
    if made_up := settings.share and not settings.password.strip():
        settings = replace(settings, password=secrets.token_hex(8))
    with ExitStack() as stack:
        listener = stack.enter_context(_listener(settings))
        host, port, *_ = listener.getsockname()
        scratch = stack.enter_context(closing(Scratch()))
        stack.enter_context(_gradio_folder(scratch))
        workspace = Workspace(restorers, settings, scratch)
        routes, page = Routes(workspace, port), build_page(workspace)
        app = FastAPI(openapi_url=None)
        app.include_router(routes.router)
        app.add_middleware(RequestBodyLimitMiddleware, settings.max_upload_mb * 2**20 + _FORM_BYTES)
        if not settings.password:
            # Another site cannot reach the demo by pointing its own name at this machine.
            app.add_middleware(TrustedHostMiddleware, ["localhost", "127.0.0.1", "[::1]", host])
        gr.mount_gradio_app(app, page, "", server_name=host, server_port=port, **_gradio_options(workspace))
        stack.enter_context(_running(Gate(app, settings.password, port), listener))
        stack.callback(scratch.closing.set)
        threading.Thread(target=_keep_sweeping, args=[workspace, routes], daemon=True).start()
        own = "localhost" if host in _EVERYWHERE else host
        if settings.share:
            say(f"The public link is {_public_link(own, port, page.share_token)}")
        if made_up:
            say(f"The password is {settings.password}")
        yield f"http://[{own}]:{port}/" if ":" in own else f"http://{own}:{port}/"


def _listener(settings: DemoSettings) -> socket.socket:
    host = settings.host.strip("[]")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, 0), family=family).close()
    except (OSError, TypeError) as error:
        raise SettingsError(f"--host {settings.host} is not an address of this machine.") from error
    for port in [settings.port] if settings.port else _PORTS:
        try:
            return socket.create_server((host, port), family=family)
        except OSError:
            continue
    ports = f"Port {settings.port} is" if settings.port else f"The ports from {_PORTS[0]} on are"
    raise SettingsError(f"{ports} in use or not allowed. Choose another with --port.")


def _gradio_options(workspace: Workspace) -> dict[str, Any]:
    """Spelled out even where Gradio's default agrees, because its environment variables would win."""
    return {
        "ssr_mode": False,
        "mcp_server": False,
        "run_history": False,
        "enable_monitoring": False,
        "show_error": False,
        "pwa": False,
        "max_file_size": f"{workspace.limits.max_upload_mb}mb",
        "footer_links": [],
        "theme": THEME,
        "css": CSS,
        "head": HEAD,
        "app_kwargs": {
            "dependencies": [Depends(checking_requests(workspace))],
            "middleware": [Middleware(_rooted)],
        },
    }


def _rooted(app: ASGIApp) -> ASGIApp:
    """Gradio writes its address into the page, but behind a proxy only the browser knows it."""

    async def call(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_rooted(message: Message) -> None:
            if message["type"] == "http.response.start":
                del MutableHeaders(scope=message)["content-length"]
            else:
                here = rb'\1new URL(".", location).href.slice(0, -1)'
                page = re.sub(rb'("root":|const root = )"[^"]*"', here, message["body"])
                message["body"] = page.replace(b'<link rel="manifest" href="/manifest.json" />', b"")
            await send(message)

        await app(scope, receive, send_rooted if scope.get("path") == "/" else send)

    return call


@contextmanager
def _running(app: Gate, listener: socket.socket) -> Iterator[None]:
    # Gradio's clients hold their connections open, and would keep the server from ending.
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none", timeout_graceful_shutdown=1))
    (thread := threading.Thread(target=server.run, args=[[listener]], daemon=True)).start()
    try:
        while not server.started:
            thread.join(0.01)
            if not thread.is_alive():
                raise OutputError("The demo's server did not start.")
        yield
    finally:
        server.should_exit = True
        thread.join()


def _public_link(host: str, port: int, token: str) -> str:
    try:
        return gr.networking.setup_tunnel(host, port, token, None, None)
    except Exception as error:
        raise SettingsError(
            "No public link could be made. Check the connection, or leave out --share."
        ) from error


def _keep_sweeping(workspace: Workspace, routes: Routes) -> None:
    while not workspace.scratch.closing.wait(min(60, 15 * workspace.limits.keep_minutes)):
        workspace.sweep()
        routes.errands.sweep()


@contextmanager
def _gradio_folder(scratch: Scratch) -> Iterator[None]:
    """Gradio has no argument for where `/restore` keeps its files, and reads this variable at every call."""
    name = "GRADIO_TEMP_DIR"
    before, os.environ[name] = os.environ.get(name), str(scratch.served)
    try:
        yield
    finally:
        del os.environ[name]
        os.environ.update({} if before is None else {name: before})
