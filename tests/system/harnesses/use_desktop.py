"""E2B's desktop SDK on the stock recipe: the screen, the pointer, the keyboard and the stream."""

import io
import json
import socket
import subprocess
import time
from pathlib import Path
from urllib.parse import urlsplit

from e2b import CommandExitException, NotFoundException
from e2b_desktop import Sandbox
from PIL import Image
from websockets.sync.client import connect


def retried(action):
    for _ in range(120):
        try:
            return action()
        except (CommandExitException, NotFoundException):
            time.sleep(1)
    return action()


def type_into(window):
    """Keys are lost for as long as the session is still starting, which takes minutes under emulation."""
    desktop.commands.run(f"xdotool windowactivate --sync {window}")
    desktop.write("echo hello >/tmp/part; mv /tmp/part /tmp/typed")
    desktop.press("enter")
    return desktop.files.read("/tmp/typed")


desktop = Sandbox.create(resolution=(800, 600), timeout=1200)
desktop.launch("xfce4-terminal")
(window,) = retried(lambda: desktop.get_application_windows("xfce4-terminal"))
desktop.move_mouse(300, 200)
typed = retried(lambda: type_into(window))

picture = desktop.screenshot()
Path("desktop.png").write_bytes(picture)

desktop.stream.start()
url = desktop.stream.get_url()
status = subprocess.check_output(["curl", "--silent", "--output", "/dev/null", "--write-out", "%{http_code}", url])
with connect(f"wss://{urlsplit(url).netloc}/websockify", sock=socket.create_connection(("127.0.0.1", 443))) as stream:
    greeting = stream.recv(120)

report = {"screen": desktop.get_screen_size(), "picture": Image.open(io.BytesIO(picture)).size}
report |= {"pointer": desktop.get_cursor_position(), "typed": typed.strip()}
print(json.dumps(report | {"page": int(status), "stream": greeting.decode().strip()}))
desktop.kill()
