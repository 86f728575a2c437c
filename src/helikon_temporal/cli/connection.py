"""Reaching Temporal the way that its own tools do."""

import asyncio
import inspect
import shlex
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass
from typing import Annotated, Any, TypeVar

import typer
from temporalio.client import Client
from temporalio.converter import DataConverter
from temporalio.envconfig import ClientConfig
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import RPCError

from helikon_temporal.cli.failures import CommandError
from helikon_temporal.cli.loading import application_error, load
from helikon_temporal.cli.terminal import log_to_stderr, one_line
from helikon_temporal.errors import RunNotFound, ServerUnavailable

T = TypeVar("T")

DEFAULT_ADDRESS = "127.0.0.1:7233"

Address = Annotated[
    str | None,
    typer.Option(
        metavar="HOST:PORT", help=f"The server. Else TEMPORAL_ADDRESS, the profile's, {DEFAULT_ADDRESS}."
    ),
]
Namespace = Annotated[
    str | None, typer.Option(metavar="NAME", help="Else TEMPORAL_NAMESPACE, the profile's, 'default'.")
]
Profile = Annotated[
    str | None, typer.Option(metavar="NAME", help="A profile of temporal.toml. Else TEMPORAL_PROFILE.")
]
OwnClient = Annotated[
    str | None,
    typer.Option(
        metavar="MODULE:ATTR",
        envvar="HELIKON_CLIENT",
        help="Your DataConverter, or a function that returns one or a connected Client.",
    ),
]


@dataclass(frozen=True, slots=True)
class Connection:
    """The four options above. What they leave open comes from `temporalio.envconfig`."""

    address: str | None = None
    namespace: str | None = None
    profile: str | None = None
    client: str | None = None

    def use(self, action: Callable[[Client], Awaitable[T]]) -> T:
        """Connect and run a command's body."""

        async def connected() -> T:
            client = await self.open()
            log_to_stderr()
            return await action(client)

        self._quiet_the_sdk()
        try:
            return asyncio.run(connected())
        except RunNotFound as error:
            if self.client or "codec" not in str(error):
                raise
            raise RunNotFound(f"{error}. Name the application's converter with --client.") from None
        except RPCError as error:
            raise CommandError(f"Temporal answered {error.status.name}: {error.message}") from error

    def command(self, name: str, *ids: str) -> str:
        """A line to paste, which reaches the same server."""
        options = [f"--{option}={value}" for option, value in asdict(self).items() if value]
        end_of_options = ["--"] if ids[0].startswith("-") else []
        return one_line(f"helikon {name} {shlex.join([*options, *end_of_options, *ids])}")

    def require_no_server_options(self, connects_itself: str) -> None:
        """Ignoring them could send a command to the wrong server."""
        if self.address or self.namespace or self.profile:
            raise CommandError(
                f"{connects_itself} makes its own connection, so --address, --namespace and --profile "
                "cannot apply"
            )

    async def open(self) -> Client:
        own = await self._own()
        if isinstance(own, Client):
            self.require_no_server_options(str(self.client))
            return own
        settings = self._settings()
        try:
            return await Client.connect(**settings, data_converter=own)
        except RuntimeError as error:
            raise ServerUnavailable(_why_not(settings["target_host"], error)) from error

    async def decoding(self) -> tuple[DataConverter, str]:
        """The converter and the namespace, for which a server is needed only if the application says so."""
        self._quiet_the_sdk()
        own = await self._own()
        if isinstance(own, Client):
            return own.data_converter, own.namespace
        return own, self._settings()["namespace"]

    def _quiet_the_sdk(self) -> None:
        """Its core logs to standard output, in colour, where the command's result belongs."""
        if self.client:
            load(self.client)  # First, since importing the application may set a runtime too.
        Runtime.set_default(Runtime(telemetry=TelemetryConfig(logging=None)), error_if_already_set=False)

    def _settings(self) -> dict[str, Any]:
        try:
            configured = ClientConfig.load_client_connect_config(self.profile)
        except (RuntimeError, OSError) as error:
            raise CommandError(f"Temporal's settings cannot be read: {error}") from error
        return {
            **configured,
            "target_host": self.address or configured.get("target_host") or DEFAULT_ADDRESS,
            "namespace": self.namespace or configured.get("namespace") or "default",
        }

    async def _own(self) -> Client | DataConverter:
        if not self.client:
            return DataConverter.default
        own = load(self.client)
        try:
            own = own() if callable(own) else own
            own = await own if inspect.isawaitable(own) else own
        except Exception as error:
            raise application_error(self.client, error) from error
        if not isinstance(own, Client | DataConverter):
            raise CommandError(
                f"{self.client} must give a DataConverter or a Client, not {type(own).__name__}"
            )
        return own


def _why_not(address: str, error: RuntimeError) -> str:
    if "ConnectionRefused" in str(error):
        return f"No Temporal server listens at {address}. Start one with `helikon dev`, or give --address."
    return f"Cannot connect to Temporal at {address}: {error}"
