"""Who may ask what, and how often."""

import hmac
import time
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pyedge.gateway.config import is_loopback

_SCRIPTS = ("page", "api", "calibration", "charts", "dom", "lab")
PUBLIC = ("/", "/page.css", *(f"/{name}.js" for name in _SCRIPTS))  # the same on every gateway
_RATE, _BURST = 200.0, 400.0  # requests a second from one address
_WRONG_TOKEN = 20.0  # counts as this many requests
_ADDRESSES = 1024
_PROXIED = ("forwarded", "x-forwarded-for", "x-real-ip", "via")
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'self'; img-src data:; frame-ancestors 'none'; form-action 'none'; "
        b"base-uri 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


class Guard:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()
        self._allowances: dict[str, tuple[float, float]] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        if refusal := self._refusal(scope):
            status, error = refusal
            extra = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}}.get(status)
            await JSONResponse({"error": error}, status, extra)(scope, receive, with_headers)
        else:
            await self._app(scope, receive, with_headers)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers, client = Headers(scope=scope), (scope.get("client") or [""])[0]
        is_reading, host = scope["method"] in ("GET", "HEAD"), headers.get("host", "")
        if not self._spend(client, 1):
            return 429, "too many requests. Wait a second."
        if is_reading and scope["path"] in PUBLIC:
            return None
        is_foreign = headers.get("sec-fetch-site", "none") not in ("same-origin", "none")
        if is_foreign or headers.get("origin", f"//{host}").partition("//")[2] != host:
            return 403, "requests from another site are refused."
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            if hmac.compare_digest(given.strip().encode(), self._token):
                return None
            self._spend(client, _WRONG_TOKEN)
            return 401, "the token is wrong. It is in the gateway's token file."
        # Another site's name may point here, and a proxy on this machine speaks for other hosts.
        is_local = is_loopback(client) and _is_own_name(host)
        if is_reading and is_local and not any(name in headers for name in _PROXIED):
            return None
        return 401, "this needs the gateway's token. Send it as Authorization: Bearer TOKEN."

    def _spend(self, client: str, cost: float) -> bool:
        now = time.monotonic()
        left, then = self._allowances.pop(client, (_BURST, now))
        left = min(_BURST, left + _RATE * (now - then))
        self._allowances[client] = left - cost * (left >= 1), now
        if len(self._allowances) > _ADDRESSES:
            del self._allowances[next(iter(self._allowances))]
        return left >= 1


def _is_own_name(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False
