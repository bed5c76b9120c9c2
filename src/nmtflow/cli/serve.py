"""`nmtflow serve` loads the models, and answers requests until it is stopped."""

import argparse
import os
import secrets
import signal
import socket
from ipaddress import ip_address

from nmtflow.cli.translate import model_in, options_in
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise UserError(f"cannot listen: {error}.\nChoose another --port or --host.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run(given: argparse.Namespace) -> None:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    import uvicorn

    from nmtflow.model.server import application

    folders = [model_in(given, name) for name in given.models]
    own = given.api_key or os.environ.get("NMTFLOW_API_KEY")
    key, listener = own or secrets.token_urlsafe(24), _listen(given.host, given.port)
    app, (host, port, *_) = application(folders, options_in(given), key), listener.getsockname()
    if not ip_address(host).is_loopback:
        console.warn("the key and the text cross the network unencrypted. Use a proxy with HTTPS.")
    address = f"http://{f'[{host}]' if ':' in host else host}:{port}"
    made = f"\nThe API key is {key}\nTry the model at {address}/#key={key}"
    print(f"Serving at {address}{'' if own else made}", flush=True)
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)  # A client may hang up at any time.
    # uvicorn's logs have the addresses that are asked for, and those may hold text and the key.
    config = uvicorn.Config(app, log_level="critical", timeout_graceful_shutdown=5)
    uvicorn.Server(config).run([listener])
