"""The official MCP client, for the scripts that run in its environment."""

import contextlib

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


class Tools:
    def __init__(self, client):
        self.client = client
        self.used = set()

    async def call(self, name, /, **arguments):
        result = await self.client.call_tool(name, arguments)
        assert not result.is_error, (name, result.content)
        self.used.add(name)
        return result.structured_content

    async def refusal(self, name, /, **arguments):
        result = await self.client.call_tool(name, arguments)
        assert result.is_error, (name, result.content)
        return result.content[0].text


@contextlib.asynccontextmanager
async def connect(url, key, mode="auto"):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, timeout=300, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        yield Tools(client)
