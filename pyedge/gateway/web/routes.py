"""The HTTP interface, which the page uses too."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from importlib.resources import files
from typing import Annotated, Any

from prometheus_client import generate_latest
from pydantic import Field
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from pyedge.errors import InputError
from pyedge.gateway.calibrating import ConflictError
from pyedge.gateway.channel import Channel
from pyedge.gateway.config import Section
from pyedge.gateway.intake import MAX_MESSAGE, parsed, take_reading
from pyedge.gateway.lab_entry import LabEntry, Text, UnusualError
from pyedge.gateway.service import Gateway
from pyedge.gateway.store import StoreError
from pyedge.gateway.web import views
from pyedge.gateway.web.guard import PUBLIC
from pyedge.gateway.web.metrics import make_registry

Handler = Callable[[Request, Channel], Awaitable[Any]]

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_BODY_WAIT = 10.0
_LARGEST_NUMBER = 1 << 53


class Decision(Section):
    who: Text = ""
    why: Text = ""
    calibration: Annotated[int, Field(ge=1, le=_LARGEST_NUMBER)] | None = None


def make_app(gateway: Gateway) -> Starlette:
    registry, desk, calibrator = make_registry(gateway), gateway.desk, gateway.calibrator

    async def overview(_: Request) -> Response:
        return _json(views.overview(gateway))

    async def health(_: Request) -> Response:
        facts = views.health(gateway)
        return _json(facts, 503 if facts["problems"] else 200)

    async def metrics(_: Request) -> Response:
        content = await asyncio.to_thread(generate_latest, registry)
        return Response(content, media_type="text/plain; version=0.0.4")

    async def latest(_: Request, channel: Channel) -> Any:
        return views.latest(channel)

    async def details(_: Request, channel: Channel) -> Any:
        return await asyncio.to_thread(views.details, gateway, channel)

    async def trend(request: Request, channel: Channel) -> Any:
        seconds = _number(request.query_params.get("seconds", "3600"))
        return await asyncio.to_thread(views.trend, gateway, channel, seconds)

    async def labs(request: Request, channel: Channel) -> Any:
        most = _number(request.query_params.get("most", "100"))
        found = await asyncio.to_thread(gateway.store.labs.latest, channel.name, most)
        return [lab.message() for lab in found]

    async def history(request: Request, channel: Channel) -> Any:
        most = min(10_000, _number(request.query_params.get("most", "100")))
        return await asyncio.to_thread(gateway.store.trail, channel.name, most)

    async def reading(request: Request, channel: Channel) -> Any:
        return (await take_reading(gateway, channel, await _body(request))).message()

    async def enter(request: Request, channel: Channel) -> Any:
        entry = _signed(parsed(LabEntry, await _body(request)), request)
        replaces = _number(request.path_params["lab"]) if "lab" in request.path_params else 0
        lab = await gateway.change(desk.enter, channel, entry, "http", replaces)
        gateway.await_readings(channel.name)
        return lab.message()

    async def withdraw(request: Request, channel: Channel) -> Any:
        said = _signed(parsed(Decision, await _body(request)), request)
        number = _number(request.path_params["lab"])
        await gateway.change(desk.withdraw, channel, number, said.who, said.why)
        return {"withdrawn": number}

    def deciding(decide: Callable[[str, int, str, str], None]) -> Handler:
        async def handler(request: Request, channel: Channel) -> Any:
            said = _signed(parsed(Decision, await _body(request)), request)
            if said.calibration is None:
                raise InputError("say which proposal is meant. Give its number as calibration.")
            await gateway.change(decide, channel.name, said.calibration, said.who, said.why)
            return {"calibration": channel.calibration}

        return handler

    async def rollback(request: Request, channel: Channel) -> Any:
        said = _signed(parsed(Decision, await _body(request)), request)
        await gateway.rollback(channel.name, said.who, said.why, said.calibration)
        return {"calibration": channel.calibration}

    def of_sensor(method: str, path: str, handler: Handler) -> Route:
        async def endpoint(request: Request) -> Response:
            if (channel := gateway.channels.get(request.path_params["name"])) is None:
                raise HTTPException(404, "there is no such sensor. /api/sensors lists them.")
            return _json(await handler(request, channel))

        return Route("/api/sensors/{name}" + path, endpoint, methods=[method])

    routes = [
        *map(_static, PUBLIC),
        Route("/health", health),
        Route("/metrics", metrics),
        Route("/api/sensors", overview),
        of_sensor("GET", "", latest),
        of_sensor("GET", "/details", details),
        of_sensor("GET", "/trend", trend),
        of_sensor("GET", "/labs", labs),
        of_sensor("GET", "/history", history),
        of_sensor("POST", "/readings", reading),
        of_sensor("POST", "/labs", enter),
        of_sensor("POST", "/labs/{lab}/correct", enter),
        of_sensor("POST", "/labs/{lab}/withdraw", withdraw),
        of_sensor("POST", "/approve", deciding(calibrator.approve)),
        of_sensor("POST", "/decline", deciding(calibrator.decline)),
        of_sensor("POST", "/rollback", rollback),
    ]
    return Starlette(
        routes=routes, exception_handlers={InputError: _refuse, HTTPException: _refuse}
    )


def _static(path: str) -> Route:
    name = path[1:] or "index.html"

    async def endpoint(_: Request) -> Response:
        content = (files("pyedge.gateway.web") / "static" / name).read_bytes()
        return Response(content, media_type=_TYPES[name.rpartition(".")[2]])

    return Route(path, endpoint)


async def _body(request: Request) -> bytes:
    content, too_large = bytearray(), HTTPException(413, "the request is over 1 MB.")
    if int(request.headers.get("content-length", 0)) > MAX_MESSAGE:
        raise too_large
    try:
        async with asyncio.timeout(_BODY_WAIT):
            async for piece in request.stream():
                content += piece
                if len(content) > MAX_MESSAGE:
                    raise too_large
    except (TimeoutError, ClientDisconnect) as error:
        raise HTTPException(408, "the request did not arrive whole.") from error
    return bytes(content)


def _signed(message: Any, request: Request) -> Any:
    address = request.client.host if request.client else "HTTP"
    return message.model_copy(update={"who": message.who or address})


def _number(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 16 and int(text)):
        raise InputError(f"{text[:20]!r} is not a whole number above zero.")
    return int(text)


def _json(content: Any, status: int = 200) -> Response:
    return Response(json.dumps(content, allow_nan=False), status, media_type="application/json")


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _json({"error": error.detail}, error.status_code)
    status = (
        507 if isinstance(error, StoreError) else 409 if isinstance(error, ConflictError) else 400
    )
    asks = {"confirm": True} if isinstance(error, UnusualError) else {}
    return _json({"error": str(error), **asks}, status)
