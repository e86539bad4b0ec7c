"""Serving the page on the loopback address, and leaving nothing behind."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from fastapi import Depends, HTTPException, Request
from gradio_client.utils import is_file_obj, is_http_url_like, traverse
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware

from ..core.errors import SettingsError
from ..restore.restorer import Restorer
from .page import CSS, HEAD, THEME, build_page
from .scratch import Scratch
from .settings import DemoSettings
from .workspace import Workspace

LOOPBACK = "127.0.0.1"


@contextmanager
def serving(restorers: Mapping[str, Restorer], settings: DemoSettings) -> Iterator[str]:
    """Yield the page's address. `restorers` are by the value of `--weights`; the first is preselected."""
    for restorer in restorers.values():
        _ = restorer.detector  # A missing detector is an error now, not at the first photo.
    with ExitStack() as stack:
        workspace = Workspace(restorers, settings, stack.enter_context(closing(Scratch())))
        stack.enter_context(_environment("GRADIO_TEMP_DIR", str(workspace.scratch.served)))
        page = build_page(workspace)
        stack.callback(page.close, verbose=False)
        stack.callback(workspace.scratch.closing.set)
        try:
            # Gradio calls its own address as it starts, and must not send that through a proxy.
            with _environment("no_proxy", LOOPBACK):
                _, address, public = page.launch(**_launch_options(settings))
        except OSError as error:
            ports = f"Port {settings.port} is" if settings.port else "The ports from 7860 on are"
            raise SettingsError(f"{ports} in use or not allowed. Choose another with --port.") from error
        if settings.share and not public:
            raise SettingsError("No public link could be made. Check the connection, or leave out --share.")
        threading.Thread(target=_keep_sweeping, args=[workspace], daemon=True).start()
        yield address


def _launch_options(settings: DemoSettings) -> dict[str, Any]:
    """Spelled out even where Gradio's default agrees, because its environment variables would win."""
    hosts = [LOOPBACK, "localhost", *(["*.gradio.live"] if settings.share else [])]
    return {
        "server_name": LOOPBACK,
        "server_port": settings.port,
        "share": settings.share,
        "num_workers": 0,
        "state_session_capacity": 100,  # Gradio keeps what it last showed to each visitor.
        "ssr_mode": False,
        "mcp_server": False,
        "run_history": False,
        "enable_monitoring": False,
        "pwa": True,  # The page asks for its manifest either way.
        "max_file_size": f"{settings.max_upload_mb}mb",
        "footer_links": [],
        "theme": THEME,
        "css": CSS,
        "head": HEAD,
        "quiet": True,
        "prevent_thread_lock": True,
        "app_kwargs": {
            # Another site cannot reach the demo by pointing its own name at this machine.
            "middleware": [Middleware(TrustedHostMiddleware, allowed_hosts=hosts)],
            "dependencies": [Depends(_refuse_web_addresses)],
        },
    }


async def _refuse_web_addresses(request: Request) -> None:
    """Given a web address in place of a file, Gradio would download it."""

    def check(file: dict[str, Any]) -> None:
        if is_http_url_like(file["path"]):
            raise HTTPException(400, "The demo fetches nothing from the web. Upload the photo instead.")

    if request.method == "POST" and not request.url.path.endswith("/upload"):
        try:
            traverse(await request.json(), check, is_file_obj)
        except ValueError:
            return


def _keep_sweeping(workspace: Workspace) -> None:
    while not workspace.scratch.closing.wait(min(60, 15 * workspace.limits.keep_minutes)):
        workspace.sweep()


@contextmanager
def _environment(name: str, value: str) -> Iterator[None]:
    before = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        if before is None:
            del os.environ[name]
        else:
            os.environ[name] = before
