import asyncio
import base64
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st
from temporalio.api.common.v1 import Payload
from temporalio.api.failure.v1 import Failure
from temporalio.converter import (
    DataConverter,
    PayloadCodec,
    WithSerializationContext,
    WorkflowSerializationContext,
)

from helikon_temporal.codecs import (
    CodecChain,
    CodecError,
    Compression,
    Encryption,
    data_converter,
    generate_key,
)
from helikon_temporal.errors import NewerFormat

KEY = bytes(range(32))
ZSTD = {"encoding": b"binary/helikon-zstd-v1"}
AESGCM = {"encoding": b"binary/helikon-aesgcm-v1", "key-id": b"k1"}


def plain(data):
    return Payload(metadata={"encoding": b"json/plain"}, data=data)


PROSE = plain(b'"' + b"durable " * 100 + b'"')
SECRET = plain(b'"secret"')

# Histories hold bytes like these. Never regenerate them.
GOLDEN_ZSTD = (
    "28b52ffd643d0275010054020a160a08656e636f64696e67120a6a736f6e2f70"
    "6c61696e12a2062264757261626c6520220100acb8aa3c01b05a1189"
)
GOLDEN_AESGCM = (
    "c8dbe4bbd55f05f68da76d5781f9abdd52a8d1dff658fb3e11e738186e8e7e9e"
    "647626296207c43d622107bb6489bf4b0984ded95efaab27f97dc9b6a1a84bcad0840ba9a4c216fc68da9d1e61556dd4315c"
)


async def test_version_1_of_compression_still_opens():
    stored = Payload(metadata=ZSTD, data=bytes.fromhex(GOLDEN_ZSTD))
    assert await Compression().decode([stored]) == [PROSE]


async def test_version_1_of_encryption_still_opens_and_is_what_gets_written(monkeypatch):
    stored = Payload(metadata=AESGCM, data=bytes.fromhex(GOLDEN_AESGCM))
    assert await Encryption({"k1": KEY}).decode([stored]) == [SECRET]
    monkeypatch.setattr("os.urandom", lambda size: stored.data[:size])
    assert await Encryption({"k1": KEY}).encode([SECRET]) == [stored]


@pytest.mark.parametrize(
    ("codec", "encoding"),
    [(Compression(), b"binary/helikon-zstd-v2"), (Encryption({"k1": KEY}), b"binary/helikon-aesgcm-v2")],
)
async def test_a_later_version_asks_for_an_upgrade(codec, encoding):
    with pytest.raises(NewerFormat, match=encoding.decode()):
        await codec.decode([Payload(metadata={"encoding": encoding})])


@settings(derandomize=True, deadline=None, database=None)
@given(st.dictionaries(st.text(), st.binary()), st.binary(), st.integers(0, 5000))
def test_any_payload_comes_back_whole(metadata, data, repeats):
    chain = CodecChain(Compression(), Encryption({"k1": KEY}))
    payloads = [Payload(metadata=metadata, data=data * repeats), Payload()]
    assert asyncio.run(chain.decode(asyncio.run(chain.encode(payloads)))) == payloads


async def test_only_what_pays_is_compressed():
    noise = plain(random.Random(0).randbytes(10_000))
    short = plain(b"a" * 400)
    packed, *untouched = await Compression().encode([PROSE, noise, short])
    assert dict(packed.metadata) == ZSTD
    assert packed.ByteSize() < PROSE.ByteSize() / 5
    assert untouched == [noise, short]


async def test_nothing_is_compressed_that_would_be_refused_later():
    assert await Compression(max_size=600).encode([PROSE]) == [PROSE]


async def test_decompression_is_bounded():
    bomb = await Compression().encode([plain(bytes(2_000_000))])
    with pytest.raises(CodecError, match=r"expands to 2,000,0\d\d bytes, over the max_size of 1,000,000"):
        await Compression(max_size=1_000_000).decode(bomb)


def understated_frame():
    frame = bytearray(zstandard.compress(bytes(5_000_000)))
    frame[6:10] = (1000).to_bytes(4, "little")
    assert zstandard.frame_content_size(frame) == 1000
    return bytes(frame)


@pytest.mark.parametrize(
    "frame",
    [
        b"",
        b"not a frame",
        bytes.fromhex(GOLDEN_ZSTD)[:-6],
        bytes.fromhex(GOLDEN_ZSTD).replace(b"durable", b"fragile"),
        zstandard.ZstdCompressor(write_content_size=False).compress(bytes(1000)),
        understated_frame(),
    ],
    ids=["empty", "other", "cut", "altered", "unsized", "understated"],
)
async def test_a_damaged_frame_is_refused(frame):
    with pytest.raises(CodecError, match="corrupt"):
        await Compression().decode([Payload(metadata=ZSTD, data=frame)])


async def test_encryption_hides_content_metadata_and_equality():
    first, second = await Encryption({"k1": KEY}).encode([SECRET, SECRET])
    assert b"secret" not in first.SerializeToString()
    assert b"json" not in first.SerializeToString()
    assert first.data[32:] != second.data[32:]


async def test_after_a_rotation_both_keys_open_and_the_new_one_writes():
    old = await Encryption({"k1": KEY}).encode([SECRET])
    rotated = Encryption({"k1": KEY, "k2": generate_key()}, active="k2")
    new = await rotated.encode([SECRET])
    assert await rotated.decode(old + new) == [SECRET, SECRET]
    with pytest.raises(CodecError, match=r"needs the key 'k2', and this process has \['k1'\]"):
        await Encryption({"k1": KEY}).decode(new)


async def test_any_altered_or_missing_byte_is_detected():
    data = bytes.fromhex(GOLDEN_AESGCM)
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]):
            with pytest.raises(CodecError, match="failed authentication"):
                await Encryption({"k1": KEY}).decode([Payload(metadata=AESGCM, data=damaged)])


async def test_another_key_under_the_same_name_is_named():
    with pytest.raises(CodecError, match="'k1' is not the key that wrote it"):
        await Encryption({"k1": generate_key()}).decode(await Encryption({"k1": KEY}).encode([SECRET]))


async def test_plaintext_is_refused_unless_asked_for():
    with pytest.raises(CodecError, match="not encrypted"):
        await Encryption({"k1": KEY}).decode([SECRET])
    assert await Encryption({"k1": KEY}, accept_plaintext=True).decode([SECRET]) == [SECRET]


@pytest.mark.parametrize(
    "spell",
    [
        lambda key: base64.b64encode(key).decode(),
        lambda key: base64.b64encode(key) + b"\n",
        lambda key: "\ufeff" + base64.b64encode(key).decode() + "\r\n",
        lambda key: base64.urlsafe_b64encode(key).decode().rstrip("="),
    ],
)
async def test_a_key_reads_the_same_however_it_was_saved(spell):
    key = b"\xfb\xff" * 16  # spelled with + and /
    assert await Encryption({"k": spell(key)}).decode(await Encryption({"k": key}).encode([SECRET])) == [
        SECRET
    ]


@pytest.mark.parametrize("key", ["", "hunter2", "a" * 32, KEY.hex(), KEY[:16], "é" * 43, None])
def test_a_bad_key_is_refused_without_being_quoted(key):
    with pytest.raises(ValueError, match=r"^Key 'k1' must be 32 random bytes .*generate_key\(\)$"):
        Encryption({"k1": key})


@pytest.mark.parametrize("active", [None, "k3"])
def test_the_active_key_is_never_guessed(active):
    with pytest.raises(ValueError, match="active must name"):
        Encryption({"k1": KEY, "k2": KEY}, active=active)


def test_compressing_ciphertext_is_refused():
    with pytest.raises(ValueError, match="Compression before Encryption"):
        CodecChain(Encryption({"k1": KEY}), Compression())


async def test_large_payloads_are_worked_on_off_the_loop(monkeypatch):
    threads = []

    def spy(real):
        return lambda *args, **options: threads.append(threading.current_thread()) or real(*args, **options)

    monkeypatch.setattr(zstandard, "ZstdCompressor", spy(zstandard.ZstdCompressor))
    monkeypatch.setattr(zstandard, "ZstdDecompressor", spy(zstandard.ZstdDecompressor))
    monkeypatch.setattr(Encryption, "_cipher", spy(Encryption._cipher))
    for codec in (Compression(), Encryption({"k1": KEY})):
        await codec.decode(await codec.encode([plain(bytes(1_000_000))]))
    assert len(threads) == 4
    assert threading.current_thread() not in threads


def test_one_converter_serves_several_loops_at_once():
    converter = data_converter(encryption=Encryption({"k1": KEY}))
    texts = [f"{number} " * 10 ** (number % 6) for number in range(60)]

    async def round_trip(text):
        return (await converter.decode(await converter.encode([text])))[0]

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda text: asyncio.run(round_trip(text)), texts)) == texts


async def test_the_converter_compresses_before_it_encrypts():
    [payload] = await data_converter(encryption=Encryption({"k1": KEY})).encode(["durable " * 10_000])
    assert dict(payload.metadata) == AESGCM
    assert payload.ByteSize() < 1000


async def test_the_converter_encrypts_error_messages():
    converter, failure = data_converter(encryption=Encryption({"k1": KEY})), Failure()
    await converter.encode_failure(ValueError("card 4242"), failure)
    assert b"card 4242" not in failure.SerializeToString()
    assert "card 4242" in str(await converter.decode_failure(failure))


async def test_compression_can_be_turned_off_under_running_runs():
    text = "durable " * 1000
    off = data_converter(compress=False)
    assert await off.encode([text]) == await DataConverter.default.encode([text])
    assert await off.decode(await data_converter().encode([text])) == [text]


async def test_the_base_converters_codec_is_kept_and_gets_its_context():
    class Stamp(PayloadCodec, WithSerializationContext):
        def __init__(self, run=""):
            self.run = run

        def with_context(self, context):
            return Stamp(context.workflow_id)

        async def encode(self, payloads):
            return [
                Payload(metadata={"run": self.run.encode()}, data=p.SerializeToString()) for p in payloads
            ]

        async def decode(self, payloads):
            return [Payload.FromString(payload.data) for payload in payloads]

    context = WorkflowSerializationContext(namespace="default", workflow_id="order-42")
    converter = data_converter(base=DataConverter(payload_codec=Stamp())).with_context(context)
    [payload] = await converter.encode(["durable " * 1000])
    assert payload.metadata["run"] == b"order-42"
    assert await converter.decode([payload]) == ["durable " * 1000]
