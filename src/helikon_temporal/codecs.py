"""Compression and encryption of everything that goes to Temporal.

A codec serializes a whole payload, metadata included, and wraps it in a new one whose `encoding` names
the format and its version:

    binary/helikon-zstd-v1      one Zstandard frame that declares its size
    binary/helikon-aesgcm-v1    a 32-byte salt, then AES-256-GCM ciphertext and tag; `key-id` names the key

Histories hold these bytes, so a format never changes: it gets a new version. Codecs keep no state
between calls, and may be shared by threads and event loops.
"""

import asyncio
import base64
import dataclasses
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Self

from temporalio.api.common.v1 import Payload
from temporalio.converter import (
    DataConverter,
    DefaultFailureConverter,
    DefaultFailureConverterWithEncodedAttributes,
    PayloadCodec,
    SerializationContext,
    WithSerializationContext,
)

from helikon_temporal.errors import HelikonError, NewerFormat, needs_extra

with needs_extra("codecs"):
    import zstandard
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM
    from cryptography.hazmat.primitives.hashes import SHA256
    from cryptography.hazmat.primitives.kdf.hkdf import HKDF

if TYPE_CHECKING:
    from helikon_temporal.storage import PayloadStore

__all__ = ["CodecChain", "CodecError", "Compression", "Encryption", "data_converter", "generate_key"]

_ZSTD_V1 = b"binary/helikon-zstd-v1"
_AESGCM_V1 = b"binary/helikon-aesgcm-v1"
_KEY_BYTES = 32
_SALT_BYTES = 32
_NONCE_BYTES = 12
_WORTHWHILE_RATIO = 0.9
# Codecs run on the loop that sends heartbeats. Below this size, a thread costs more than the work.
_THREAD_BYTES = 64 * 1024


class CodecError(HelikonError):
    """A payload cannot be decoded: its key is unknown, or it is not as it was written."""


class Compression(PayloadCodec):
    """Zstandard, for payloads of `min_size` to `max_size` bytes that it shrinks by a tenth or more.

    Nothing is ever decompressed to more than `max_size` bytes.
    """

    def __init__(self, *, level: int = 3, min_size: int = 512, max_size: int = 256 * 1024 * 1024) -> None:
        if level > zstandard.MAX_COMPRESSION_LEVEL:
            raise ValueError(f"level must be at most {zstandard.MAX_COMPRESSION_LEVEL}, not {level}")
        self._level = level
        self._min_size = min_size
        self._max_size = max_size

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [await _apply(self._compress, payload, len(payload.data)) for payload in payloads]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [
            await _apply(self._decompress, payload, self._declared_size(payload))
            if _has_encoding(payload, _ZSTD_V1)
            else payload
            for payload in payloads
        ]

    def _compress(self, payload: Payload) -> Payload:
        plain = payload.SerializeToString(deterministic=True)
        if not self._min_size <= len(plain) <= self._max_size:
            return payload
        frame = zstandard.ZstdCompressor(level=self._level, write_checksum=True).compress(plain)
        if len(frame) > len(plain) * _WORTHWHILE_RATIO:
            return payload
        return Payload(metadata={"encoding": _ZSTD_V1}, data=frame)

    def _declared_size(self, payload: Payload) -> int:
        """The size in the frame's header, which Zstandard refuses to exceed."""
        try:
            size = zstandard.get_frame_parameters(payload.data).content_size
        except zstandard.ZstdError as error:
            raise CodecError(f"A compressed payload is corrupt: {error}") from error
        if size == zstandard.CONTENTSIZE_UNKNOWN:
            raise CodecError("A compressed payload is corrupt: it does not declare its size")
        if size > self._max_size:
            raise CodecError(
                f"A compressed payload expands to {size:,} bytes, over the max_size of {self._max_size:,}"
            )
        return size

    def _decompress(self, payload: Payload) -> Payload:
        try:
            return Payload.FromString(zstandard.ZstdDecompressor().decompress(payload.data))
        except zstandard.ZstdError as error:
            raise CodecError(f"A compressed payload is corrupt: {error}") from error


class Encryption(PayloadCodec):
    """Authenticated encryption under named keys, each 32 bytes or their base64 text.

    The `active` key encrypts, and any of `keys` decrypts. An unencrypted payload proves nothing about who
    wrote it, so it is refused unless `accept_plaintext` is set for runs that predate the encryption.
    """

    def __init__(
        self, keys: Mapping[str, str | bytes], *, active: str | None = None, accept_plaintext: bool = False
    ) -> None:
        if not isinstance(keys, Mapping) or not keys:
            raise ValueError('keys must map one or more names to keys, as in {"k1": generate_key()}')
        if active is None and len(keys) == 1:
            [active] = keys
        if active is None or active not in keys:
            raise ValueError(f"active must name the key that encrypts, one of {sorted(keys)}")
        self._keys = {name: _parse_key(name, key) for name, key in keys.items()}
        self._active = active
        self._accept_plaintext = accept_plaintext

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [await _apply(self._encrypt, payload, len(payload.data)) for payload in payloads]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [await _apply(self._decrypt, payload, len(payload.data)) for payload in payloads]

    def _encrypt(self, payload: Payload) -> Payload:
        salt = os.urandom(_SALT_BYTES)
        cipher, nonce = self._cipher(self._active, salt)
        return Payload(
            metadata={"encoding": _AESGCM_V1, "key-id": self._active.encode()},
            data=salt + cipher.encrypt(nonce, payload.SerializeToString(deterministic=True), None),
        )

    def _decrypt(self, payload: Payload) -> Payload:
        if not _has_encoding(payload, _AESGCM_V1):
            if self._accept_plaintext:
                return payload
            raise CodecError(
                "A payload is not encrypted. Give every client the same data converter, "
                "or set accept_plaintext=True while runs from before the encryption remain."
            )
        name = payload.metadata.get("key-id", b"").decode(errors="replace")
        if name not in self._keys:
            raise CodecError(f"A payload needs the key {name!r}, and this process has {sorted(self._keys)}")
        data = memoryview(payload.data)
        cipher, nonce = self._cipher(name, bytes(data[:_SALT_BYTES]))
        try:
            return Payload.FromString(cipher.decrypt(nonce, data[_SALT_BYTES:], None))
        except InvalidTag:
            raise CodecError(
                f"A payload failed authentication: it was altered, or {name!r} is not the key that wrote it"
            ) from None

    def _cipher(self, name: str, salt: bytes) -> tuple[AESGCM, bytes]:
        # A key for each payload lifts GCM's limit of 2^32 messages under random nonces.
        purpose = _AESGCM_V1 + b"/" + name.encode()
        derived = HKDF(SHA256(), _KEY_BYTES + _NONCE_BYTES, salt, purpose).derive(self._keys[name])
        return AESGCM(derived[:_KEY_BYTES]), derived[_KEY_BYTES:]


class CodecChain(PayloadCodec, WithSerializationContext):
    """Encodes with each codec in the order given, and decodes in reverse."""

    def __init__(self, *codecs: PayloadCodec) -> None:
        encrypted = False
        for codec in codecs:
            if encrypted and isinstance(codec, Compression):
                raise ValueError("Put Compression before Encryption: ciphertext does not compress")
            encrypted = encrypted or isinstance(codec, Encryption)
        self._codecs = codecs

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        for codec in self._codecs:
            payloads = await codec.encode(payloads)
        return list(payloads)

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        for codec in reversed(self._codecs):
            payloads = await codec.decode(payloads)
        return list(payloads)

    def with_context(self, context: SerializationContext) -> Self:
        if not any(isinstance(codec, WithSerializationContext) for codec in self._codecs):
            return self
        bound = [
            codec.with_context(context) if isinstance(codec, WithSerializationContext) else codec
            for codec in self._codecs
        ]
        return type(self)(*bound)


def generate_key() -> str:
    """A new random key for `Encryption`, as base64 text."""
    return base64.b64encode(os.urandom(_KEY_BYTES)).decode()


def data_converter(
    *,
    compress: bool = True,
    encryption: Encryption | None = None,
    store: "PayloadStore | str | os.PathLike[str] | None" = None,
    base: DataConverter = DataConverter.default,
) -> DataConverter:
    """A converter for `Client.connect(data_converter=...)` that compresses, encrypts, then offloads.

    `store` is a `PayloadStore`, or the URL or folder of one. What `base` has is kept, and its codec
    encodes last.
    """
    # With compress=False, what was compressed earlier must still open.
    compression = Compression() if compress else Compression(min_size=sys.maxsize)
    codecs = [codec for codec in (compression, encryption, base.payload_codec) if codec is not None]
    converter = dataclasses.replace(base, payload_codec=CodecChain(*codecs))
    if encryption is not None and base.failure_converter_class is DefaultFailureConverter:
        # Otherwise error messages and stack traces are stored beside the payloads, in the clear.
        converter = dataclasses.replace(
            converter, failure_converter_class=DefaultFailureConverterWithEncodedAttributes
        )
    if store is None:
        return converter
    if base.external_storage is not None:
        raise ValueError("base already has external storage, whose payloads `store` would make unreadable")

    from helikon_temporal.storage import PayloadStore  # another extra

    driver = store if isinstance(store, PayloadStore) else PayloadStore.from_url(store)
    return dataclasses.replace(converter, external_storage=driver.external_storage())


async def _apply(transform: Callable[[Payload], Payload], payload: Payload, size: int) -> Payload:
    return transform(payload) if size < _THREAD_BYTES else await asyncio.to_thread(transform, payload)


def _has_encoding(payload: Payload, known: bytes) -> bool:
    encoding = payload.metadata.get("encoding", b"")
    if encoding != known and encoding.rpartition(b"-v")[0] == known.rpartition(b"-v")[0]:
        raise NewerFormat(
            f"A payload is encoded as {encoding.decode(errors='replace')!r}, and this release reads "
            f"{known.decode()!r}. Upgrade helikon-temporal."
        )
    return encoding == known


def _parse_key(name: str, key: str | bytes) -> bytes:
    if isinstance(key, bytes) and len(key) == _KEY_BYTES:
        return key
    try:
        text = key.decode() if isinstance(key, bytes) else key
        # Keys come from files and variables, with whatever an editor or a shell put around them.
        text = text.strip("\ufeff \t\r\n").rstrip("=") + "="
        # Not `altchars`: Python 3.15 deprecates taking both alphabets with it.
        raw = base64.b64decode(text.replace("-", "+").replace("_", "/"), validate=True)
    except (AttributeError, ValueError):
        raw = b""
    if len(raw) != _KEY_BYTES:
        raise ValueError(f"Key {name!r} must be 32 random bytes or their base64 text: see generate_key()")
    return raw
