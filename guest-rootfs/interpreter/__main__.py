"""Runs the interpreter's server in the foreground."""

import argparse
import asyncio
import pwd

from . import web
from .api import Api
from .sandbox import Sandbox


async def serve(port: int, user: str) -> None:
    api = Api(Sandbox(pwd.getpwnam(user)))
    async with await web.listen(port, api.handle) as server:
        await api.warm_up()
        await server.serve_forever()


def main() -> None:
    parser = argparse.ArgumentParser(prog="space_interpreter", description=__doc__)
    parser.add_argument("--port", type=int, default=49999, help="the port on 127.0.0.1")
    parser.add_argument("--user", default="user", help="who runs the kernels")
    options = parser.parse_args()
    asyncio.run(serve(options.port, options.user))


if __name__ == "__main__":
    main()
