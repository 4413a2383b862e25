"""The page's server: on loopback, for whoever has its token."""

import asyncio
import re
import secrets
import socket
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import resources
from typing import Any, TypeVar

from aiohttp import web
from pydantic import ValidationError

from ttsray.core.errors import Rejection, TtsrayError, UsageError
from ttsray.review.edits import Conflict
from ttsray.review.requests import REQUESTS, PageRequest
from ttsray.review.session import Session
from ttsray.review.sound import wav

_STATIC = resources.files("ttsray.review") / "static"
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")  # any port, since ssh may forward another
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; media-src blob:; img-src data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

_T = TypeVar("_T")
_Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


def listen(port: int) -> socket.socket:
    """Port 0 is any free one."""
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise UsageError(f"Port {port} cannot be used: {error.strerror}. Give another --port, or none.") from error


class Server:
    def __init__(self, session: Session, listener: socket.socket) -> None:
        self._session, self._listener, self._token = session, listener, secrets.token_urlsafe(24)
        self._thread = ThreadPoolExecutor(1)
        self.address = f"http://127.0.0.1:{listener.getsockname()[1]}/?token={self._token}"

    def run(self) -> None:
        """Until Ctrl-C."""

        @web.middleware
        async def guard(request: web.Request, handler: _Handler) -> web.StreamResponse:
            refusal = self._refusal(request)
            response = web.Response(status=403, text=refusal) if refusal else await handler(request)
            response.headers.update(_HEADERS)
            return response

        app = web.Application(middlewares=[guard])
        app.router.add_get("/audio", self._audio)
        app.router.add_post("/api/{action}", self._act)
        app.router.add_get("/{name:[a-z.]*}", self._file)
        web.run_app(app, sock=self._listener, print=None, access_log=None, shutdown_timeout=2)

    def _refusal(self, request: web.Request) -> str | None:
        host = request.headers.get("Host", "")
        if not _HOST.fullmatch(host) or request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            return "This page answers only to itself, at 127.0.0.1 or localhost."
        if not secrets.compare_digest(request.query.get("token", "").encode(errors="replace"), self._token.encode()):
            return "Open the whole address that ttsray review printed. It has a new token at each start."
        return None

    async def _in_turn(self, function: Callable[..., _T], *arguments: Any) -> _T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)

    async def _file(self, request: web.Request) -> web.Response:
        name = request.match_info["name"] or "index.html"
        if name not in (file.name for file in _STATIC.iterdir()):
            return web.Response(status=404)
        text = (_STATIC / name).read_text("utf-8").replace("{token}", self._token)
        return web.Response(text=text, content_type=_TYPES.get(name.rpartition(".")[2]))

    async def _audio(self, request: web.Request) -> web.Response:
        try:
            ref = await self._in_turn(self._session.audio, request.query.get("id", ""))
            body = await asyncio.to_thread(wav, ref, "margins" in request.query)
            return web.Response(body=body, content_type="audio/wav")
        except UsageError as error:
            return web.Response(status=404, text=str(error))
        except Rejection as rejection:
            return web.Response(status=404, text=f"The audio cannot be played: {rejection.detail}.")

    async def _act(self, request: web.Request) -> web.Response:
        name = request.match_info["action"]
        if name not in REQUESTS:
            return web.Response(status=404)
        try:
            action = REQUESTS[name].model_validate_json(await request.read())
        except ValidationError as error:
            problem = error.errors()[0]
            return web.Response(status=400, text=f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}.")
        code, answer = await self._in_turn(self._answer, action)
        return web.json_response(answer, status=code)

    def _answer(self, action: PageRequest) -> tuple[int, dict[str, Any]]:
        try:
            code, answer = 200, action.run(self._session)
        except (TtsrayError, OSError) as error:
            code = 409 if isinstance(error, Conflict) else 400
            answer = {"error": str(error)}
        return code, answer | {"status": self._session.status(), "shown": self._session.clips(action.shown)}
