"""As much of an HTTP/1.1 server as the interpreter needs: JSON in, JSON or JSON lines out."""

import asyncio
import contextlib
import json
import re
from collections.abc import Awaitable, Callable, Coroutine
from http import HTTPStatus
from typing import Any

MAX_BODY = 64 << 20


class HttpError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Reader(asyncio.StreamReader):
    """Notices that the client has left while nobody reads."""

    def __init__(self) -> None:
        super().__init__()
        self.left: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def feed_eof(self) -> None:
        super().feed_eof()
        self.left.cancel()

    def set_exception(self, exc: Exception) -> None:
        super().set_exception(exc)
        self.left.cancel()


class Exchange:
    """One request and its reply."""

    def __init__(self, reader: Reader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._body = bytearray()
        self.method = self.path = ""
        self.headers: dict[str, str] = {}

    async def receive(self) -> None:
        try:
            await self._receive_head()
            if self.headers.get("expect", "").lower() == "100-continue":
                self._writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            if "transfer-encoding" in self.headers:
                await self._receive_chunks()
            else:
                await self._receive_bytes(int(self.headers.get("content-length", "0")))
        except (ValueError, asyncio.LimitOverrunError):
            raise HttpError(400, "The request is not valid HTTP/1.1") from None

    async def _receive_head(self) -> None:
        first, *fields = (await self._reader.readuntil(b"\r\n\r\n"))[:-4].decode("latin-1").split("\r\n")
        if not (match := re.fullmatch(r"(\w+) ([^ ?]+)\S* HTTP/1\.1", first)):
            raise ValueError(first)
        self.method, self.path = match.groups()
        for field in fields:
            name, value = field.split(":", 1)
            self.headers[name.lower()] = value.strip()

    async def _receive_chunks(self) -> None:
        while size := int((await self._reader.readuntil(b"\r\n")).split(b";")[0], 16):
            await self._receive_bytes(size)
            await self._reader.readexactly(2)
        while await self._reader.readuntil(b"\r\n") != b"\r\n":
            pass

    async def _receive_bytes(self, size: int) -> None:
        if len(self._body) + size > MAX_BODY:
            raise HttpError(413, f"The body is larger than {MAX_BODY >> 20} MiB")
        self._body += await self._reader.readexactly(size)

    def fields(self) -> dict[str, Any]:
        try:
            body = json.loads(self._body or "{}")
        except (ValueError, RecursionError):
            body = None
        if not isinstance(body, dict):
            raise HttpError(400, "The body must be a JSON object")
        return body

    def _send_head(self, status: int, framing: str, body: bytes = b"") -> None:
        head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nContent-Type: application/json\r\n{framing}\r\n\r\n"
        self._writer.write(head.encode() + body)

    def reply(self, document: object, status: int = 200) -> None:
        body = json.dumps(document).encode()
        self._send_head(status, f"Content-Length: {len(body)}", b"" if self.method == "HEAD" else body)

    def refuse(self, error: HttpError) -> None:
        self.reply({"code": error.status, "message": str(error)}, error.status)

    async def send_line(self, document: object) -> None:
        if self._writer.is_closing():
            return
        # All ASCII, because httpx also ends a line at U+0085, U+2028 and U+2029.
        line = json.dumps(document, ensure_ascii=True).encode() + b"\n"
        self._writer.write(b"%x\r\n%b\r\n" % (len(line), line))
        with contextlib.suppress(ConnectionError):
            await self._writer.drain()

    async def stream(self, producer: Coroutine[None, None, None]) -> None:
        """Replies with what the producer passes to send_line, and cancels it if the client leaves."""
        self._send_head(200, "Transfer-Encoding: chunked")
        task = asyncio.create_task(producer)
        await asyncio.wait([task, self._reader.left], return_when=asyncio.FIRST_COMPLETED)
        if task.cancel():
            self._writer.transport.abort()
            await asyncio.wait([task])
            raise ConnectionAbortedError
        task.result()
        self._writer.write(b"0\r\n\r\n")


type Handler = Callable[[Exchange], Awaitable[None]]


async def converse(reader: Reader, writer: asyncio.StreamWriter, handle: Handler) -> None:
    with contextlib.closing(writer), contextlib.suppress(ConnectionError, asyncio.IncompleteReadError):
        while True:
            exchange = Exchange(reader, writer)
            try:
                await exchange.receive()
            except HttpError as error:
                exchange.refuse(error)
                return
            try:
                await handle(exchange)
            except HttpError as error:
                exchange.refuse(error)
            if exchange.headers.get("connection", "").lower() == "close":
                return


async def listen(port: int, handle: Handler) -> asyncio.Server:
    def accept() -> asyncio.Protocol:
        reader = Reader()
        return asyncio.StreamReaderProtocol(reader, lambda _, writer: converse(reader, writer, handle))

    return await asyncio.get_running_loop().create_server(accept, "127.0.0.1", port)
