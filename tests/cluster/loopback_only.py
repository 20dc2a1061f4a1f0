"""Runs `reprogrid`, but ends it before it could bind, reach or look up anything beyond 127.0.0.1."""

import os
import sys

from reprogrid.cli import main


def watch(event, arguments):
    if event in ("socket.bind", "socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    # urllib3 binds ::1 when it is imported, to learn whether there is IPv6.
    if host not in ("127.0.0.1", "::1"):
        print(f"beyond loopback: {event} {host!r}", file=sys.stderr, flush=True)
        os._exit(99)


sys.addaudithook(watch)
for name in os.environ.get("NOT_INSTALLED", "").split():
    sys.modules[name] = None
main()
