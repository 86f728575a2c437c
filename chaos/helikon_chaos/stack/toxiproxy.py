"""One Toxiproxy server, and the links that run through it. All methods block."""

import os
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import toxiproxy
from toxiproxy.api import APIConsumer

from helikon_chaos.errors import ChaosError, StackUnavailable

Stream = Literal["upstream", "downstream"]

_client_lock = threading.RLock()


class Toxiproxy:
    """`ports` are the ones that a container publishes. Without them the kernel picks."""

    def __init__(self, *, api_port: int, upstream: str, ports: Sequence[int] | None = None) -> None:
        self._api_port = api_port
        self._upstream = upstream
        self._free = None if ports is None else list(ports)
        self._wait_until_serving()

    def link(self) -> "Link":
        """A way to the Temporal server for one worker or client."""
        with self.client() as client:
            if self._free == []:
                raise ChaosError("Every port of the Toxiproxy container is in use; start fewer workers")
            listen = "127.0.0.1:0" if self._free is None else f"0.0.0.0:{self._free.pop(0)}"
            proxy = client.create(upstream=self._upstream, name=uuid.uuid4().hex, listen=listen)
        return Link(self, proxy, int(proxy.listen.rpartition(":")[2]))

    def release(self, link: "Link") -> None:
        with self.client():
            link.released = True
            link.proxy.destroy()
            if self._free is not None:
                self._free.append(link.port)

    @contextmanager
    def client(self) -> Iterator[Any]:
        """The client keeps its address in a global and obeys proxy variables: borrow both, and give back."""
        with _client_lock:
            address, bypass = (APIConsumer.host, APIConsumer.port), os.environ.get("no_proxy")
            APIConsumer.host, APIConsumer.port = "127.0.0.1", self._api_port
            os.environ["no_proxy"] = f"127.0.0.1,{bypass or os.environ.get('NO_PROXY', '')}"
            try:
                yield toxiproxy.Toxiproxy()
            finally:
                APIConsumer.host, APIConsumer.port = address
                if bypass is None:
                    del os.environ["no_proxy"]
                else:
                    os.environ["no_proxy"] = bypass

    def _wait_until_serving(self) -> None:
        deadline = time.monotonic() + 30
        while True:
            try:
                with self.client() as client:
                    client.proxies()
                return
            except OSError as error:
                if time.monotonic() > deadline:
                    raise StackUnavailable(f"Toxiproxy did not start: {error}") from None
            time.sleep(0.05)


@dataclass(eq=False)
class Link:
    """The client ignores a server error, so each change is read back."""

    toxiproxy: Toxiproxy
    proxy: Any
    port: int
    released: bool = False
    """Once its worker is gone there is nothing left to heal."""

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.port}"

    def set_connected(self, connected: bool) -> None:
        with self.toxiproxy.client() as client:
            if self.released:
                return
            self.proxy.enable() if connected else self.proxy.disable()
            if client.get_proxy(self.proxy.name).enabled != connected:
                raise ChaosError(f"Toxiproxy did not {'open' if connected else 'close'} {self.address}")

    def add_toxic(self, kind: str, stream: Stream, **attributes: int) -> None:
        with self.toxiproxy.client():
            self.proxy.add_toxic(type=kind, stream=stream, attributes=attributes)
            if self.proxy.get_toxic(f"{kind}_{stream}") is None:
                raise ChaosError(f"Toxiproxy did not add the {kind} toxic to {self.address}")

    def remove_toxic(self, kind: str, stream: Stream) -> None:
        with self.toxiproxy.client():
            if not self.released:
                self.proxy.destroy_toxic(f"{kind}_{stream}")
