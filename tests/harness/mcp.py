"""MCP by hand, for what no real client would send or show."""

MODERN = "2026-07-28"


def message(method, id=1, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def rpc(api, method, **params):
    return api.call("POST", "/mcp", message(method, **params))


def outcome(response):
    """A tool's result, or the text of its failure."""
    result = response["result"]
    return result["content"][0]["text"] if result["isError"] else result["structuredContent"]


def tool(api, name, /, **arguments):
    return outcome(rpc(api, "tools/call", name=name, arguments=arguments))


def offered(api):
    """The schemas of each tool's arguments."""
    return {each["name"]: each["inputSchema"]["properties"] for each in rpc(api, "tools/list")["result"]["tools"]}


def modern(method, version=MODERN, **params):
    """A request's body and headers."""
    meta = {"io.modelcontextprotocol/protocolVersion": version, "io.modelcontextprotocol/clientCapabilities": {}}
    headers = {"MCP-Protocol-Version": version, "Mcp-Method": method, "Mcp-Name": params.get("name")}
    return message(method, _meta=meta, **params), headers
