"""A real development server, with no settings, from outside."""

import io
import json
import re
import tarfile
from urllib.parse import urlsplit

from tests.harness import sdks
from tests.harness.client import Client
from tests.harness.workspace import Files, websocket

PORT = 5173
MODULE = b"document.title = '%s'\nimport.meta.hot.accept()\n"


def dependencies():
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w") as tar:
        tar.add(sdks.layer() / "vite/node_modules", "node_modules")
    return output.getvalue()


def test_vite_serves_and_reloads(node, sandbox):
    files = Files(sandbox)
    files.upload("app", dependencies(), format="tar")
    files.write("app/index.html", b'<script type="module" src="/main.js"></script>')
    files.write("app/main.js", MODULE % b"before")
    sandbox.spawn("node_modules/.bin/vite", cwd="/home/user/app")
    exposure = sandbox.api.call("POST", f"{sandbox.path}/ports/{PORT}/open", {"visibility": "public"})["exposure"]

    # Vite refuses this name unless the proxy hides it.
    host = f"{urlsplit(exposure['path_url']).path.split('/')[2]}.sandboxes.test"
    origin = f"http://{host}:{urlsplit(node.url).port}"

    def get(path):
        return Client(node, None).request("GET", path, headers={"Host": urlsplit(origin).netloc, "Accept": "*/*"})

    page = sandbox.api.wait_for(lambda: get("/"), "Vite", until=lambda r: r.status_code != 502, interval=1)
    assert page.status_code == 200 and "/@vite/client" in page.text, page.text
    assert "before" in get("/main.js").text

    token = re.search(r'wsToken = "([^"]+)"', get("/@vite/client").text)[1]
    with websocket(node, f"/?token={token}", host=host, origin=origin, subprotocols=["vite-hmr"]) as reload:
        assert json.loads(reload.recv(node.patience)) == {"type": "connected"}
        files.write("app/main.js", MODULE % b"after")
        (update,) = json.loads(reload.recv(node.patience))["updates"]
        assert update["path"] == "/main.js"
    assert "after" in get(f"/main.js?t={update['timestamp']}").text
