"""Large payloads in a folder or an object store, with only a reference in history.

An object is a serialized payload, as the codecs left it, at `v1/<its SHA-256>`. History holds the claim
`{"object": "v1/<SHA-256>"}`, so whatever is read back can be checked against the history that names it.
The SDK wraps what a driver raises: `PayloadUnavailable` is the `__cause__` of its error.
"""

import asyncio
import hashlib
import os
import re
from collections.abc import Awaitable, Callable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, Self, TypeVar

from temporalio.api.common.v1 import Payload
from temporalio.converter import (
    ExternalStorage,
    StorageDriver,
    StorageDriverClaim,
    StorageDriverRetrieveContext,
    StorageDriverStoreContext,
)
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, stop_after_delay
from tenacity import wait_random_exponential as jittered_backoff

from helikon_temporal.errors import NewerFormat, PayloadUnavailable, needs_extra
from helikon_temporal.logs import logger

with needs_extra("storage"):
    import obstore
    from obstore.exceptions import BaseError, GenericError
    from obstore.store import LocalStore, ObjectStore

__all__ = ["PayloadStore"]


_T = TypeVar("_T")

_OBJECT_NAME = re.compile(r"v(?P<version>[0-9]+)/.*")
_OBJECT_NAME_V1 = re.compile(r"v1/[0-9a-f]{64}")
_PATIENCE = timedelta(hours=1)
_THRESHOLD = 256 * 1024
_LONGEST_PAUSE = timedelta(seconds=5)
# obstore's own retries are silent and reuse a signature that expires, so they get only the blips.
_BRIEF_RETRIES = {"max_retries": 2, "retry_timeout": timedelta(minutes=1)}
# S3's error codes for a 400 that no wait cures. Others, such as RequestTimeout and ExpiredToken, may pass.
_REJECTIONS = (
    "AuthorizationHeaderMalformed",
    "EntityTooLarge",
    "IllegalLocationConstraintException",
    "InvalidArgument",
    "InvalidBucketName",
    "InvalidEncryptionAlgorithmError",
    "InvalidRequest",
    "InvalidStorageClass",
    "InvalidURI",
    "KeyTooLongError",
)


class PayloadStore(StorageDriver):
    """An `ExternalStorage` driver on any obstore store. Threads and event loops may share one.

    Payloads of `threshold` bytes or more are offloaded. While the store is unreachable, an operation
    keeps trying for `patience`. History refers to the driver by `name`.
    """

    def __init__(
        self,
        objects: ObjectStore,
        *,
        threshold: int = _THRESHOLD,
        patience: timedelta = _PATIENCE,
        name: str = "helikon",
    ) -> None:
        self._objects = objects
        self._threshold = threshold
        self._patience = patience
        self._name = name

    @classmethod
    def from_url(
        cls,
        url: str | os.PathLike[str],
        *,
        threshold: int = _THRESHOLD,
        patience: timedelta = _PATIENCE,
        name: str = "helikon",
        **options: Any,
    ) -> Self:
        """Open a folder, or an `s3://`, `gs://`, `az://` or `file://` URL. `options` go to obstore."""
        location = os.fspath(url)
        if not location:
            raise ValueError("The payload store's URL is empty")
        if "://" not in location:
            location = Path(location).expanduser().resolve().as_uri()
        defaults: dict[str, Any] = (
            {"mkdir": True} if location.startswith("file:") else {"retry_config": _BRIEF_RETRIES}
        )
        try:
            objects = obstore.store.from_url(location, **defaults | options)
        except (BaseError, OSError) as error:
            raise ValueError(f"Cannot open the payload store: {_summary(error)}") from error
        return cls(objects, threshold=threshold, patience=patience, name=name)

    def external_storage(self) -> ExternalStorage:
        """The value for `DataConverter(external_storage=...)`."""
        return ExternalStorage(drivers=[self], payload_size_threshold=self._threshold)

    def name(self) -> str:
        return self._name

    def type(self) -> str:
        return "helikon.obstore"

    async def store(
        self, context: StorageDriverStoreContext, payloads: Sequence[Payload]
    ) -> list[StorageDriverClaim]:
        return [StorageDriverClaim({"object": await self._write(payload)}) for payload in payloads]

    async def retrieve(
        self, context: StorageDriverRetrieveContext, claims: Sequence[StorageDriverClaim]
    ) -> list[Payload]:
        return [await self._read(_claimed_name(claim)) for claim in claims]

    async def _write(self, payload: Payload) -> str:
        data = await asyncio.to_thread(payload.SerializeToString, deterministic=True)
        name = await asyncio.to_thread(_name_for, data)

        async def put() -> None:
            # Written even if it exists: that renews its age, so expiry rules spare what a new run needs.
            await obstore.put_async(self._objects, name, data)
            if isinstance(self._objects, LocalStore):
                await asyncio.to_thread(_flush, Path(self._objects.prefix or "/", name))

        await self._patiently("write", name, put)
        return name

    async def _read(self, name: str) -> Payload:
        async def get() -> bytes:
            response = await obstore.get_async(self._objects, name)
            return bytes(await response.bytes_async())

        data = await self._patiently("read", name, get)
        if await asyncio.to_thread(_name_for, data) != name:
            raise self._unavailable("read", name, "it is corrupt (its SHA-256 does not match its name)")
        return await asyncio.to_thread(Payload.FromString, data)

    async def _patiently(self, verb: str, name: str, operation: Callable[[], Awaitable[_T]]) -> _T:
        """Wait out an outage. A definite answer, such as "not found" or "denied", ends the wait."""

        def warn(state: RetryCallState) -> None:
            reason = _summary(state.outcome.exception()) if state.outcome else ""
            logger.warning("Cannot %s %s in %r; trying again: %s", verb, name, self._objects, reason)

        retrying = AsyncRetrying(
            retry=retry_if_exception(_is_outage),
            wait=jittered_backoff(multiplier=0.5, max=_LONGEST_PAUSE),
            stop=stop_after_delay(self._patience),
            before_sleep=warn,
            reraise=True,
        )
        try:
            return await retrying(operation)
        except FileNotFoundError as error:
            missing = "it is missing" if verb == "read" else "the bucket is missing"
            raise self._unavailable(verb, name, missing) from error
        except GenericError as error:
            cause = f"gave up after {self._patience}" if _is_outage(error) else "the request was rejected"
            raise self._unavailable(verb, name, f"{cause}: {_summary(error)}") from error
        except (BaseError, OSError) as error:
            raise self._unavailable(verb, name, _summary(error)) from error

    def _unavailable(self, verb: str, name: str, reason: str) -> PayloadUnavailable:
        return PayloadUnavailable(f"Cannot {verb} the payload {name} in {self._objects!r}: {reason}")


def _name_for(data: bytes) -> str:
    return f"v1/{hashlib.sha256(data).hexdigest()}"


def _claimed_name(claim: StorageDriverClaim) -> str:
    """The object that a claim names. A claim can reach nothing else in the store."""
    name = claim.claim_data.get("object", "")
    if _OBJECT_NAME_V1.fullmatch(name):
        return name
    if (match := _OBJECT_NAME.fullmatch(name)) and match["version"] != "1":
        raise NewerFormat(f"The payload {name!r} was stored by a later release. Upgrade helikon-temporal.")
    raise PayloadUnavailable(f"{dict(claim.claim_data)!r} does not name a stored payload")


def _flush(file: Path) -> None:
    """obstore leaves a file in the page cache, where a power cut would lose what history refers to."""
    if os.name != "posix":
        return  # Windows cannot open a folder, or flush what is open for reading
    for path in (file, file.parent, file.parent.parent):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _is_outage(error: BaseException) -> bool:
    """obstore has one class for outages and for 400s, and no status, but it quotes the store's answer."""
    is_rejection = any(f"<Code>{code}</Code>" in str(error) for code in _REJECTIONS)
    return isinstance(error, GenericError) and not is_rejection


def _summary(error: BaseException | None) -> str:
    """obstore's message, without the page of debugging output that follows it."""
    return " ".join(str(error).partition("Debug source:")[0].split())
