import asyncio
import hashlib
import os
import random
import socket
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import obstore
import pytest
from temporalio.api.common.v1 import Payload
from temporalio.converter import StorageDriverClaim, StorageDriverRetrieveContext, StorageDriverStoreContext

from helikon_temporal.codecs import data_converter
from helikon_temporal.errors import NewerFormat, PayloadUnavailable
from helikon_temporal.storage import PayloadStore

PAYLOAD = Payload(metadata={"encoding": b"json/plain"}, data=b'"hello"')
# Stores and histories hold these. Never regenerate them.
GOLDEN_OBJECT = b'\n\x16\n\x08encoding\x12\njson/plain\x12\x07"hello"'
GOLDEN_NAME = f"v1/{hashlib.sha256(GOLDEN_OBJECT).hexdigest()}"
CLAIM = StorageDriverClaim({"object": GOLDEN_NAME})


async def write(store, payload=PAYLOAD):
    [claim] = await store.store(StorageDriverStoreContext(), [payload])
    return claim


async def read(store, claim=CLAIM):
    [payload] = await store.retrieve(StorageDriverRetrieveContext(), [claim])
    return payload


@pytest.fixture(params=["folder", "s3"])
def location(request, tmp_path):
    if request.param == "folder":
        return {"url": tmp_path.as_uri()}
    s3 = request.getfixturevalue("s3")
    return {"url": f"{s3.url}/{uuid.uuid4().hex}", **s3.options}


@pytest.fixture
def store(location):
    return PayloadStore.from_url(**location)


@pytest.fixture
def objects(location):
    return obstore.store.from_url(**location)


def options_for(port):
    return {
        "endpoint": f"http://127.0.0.1:{port}",
        "access_key_id": "id",
        "secret_access_key": "key",
        "client_options": {"allow_http": True},
    }


@pytest.fixture
def unreachable():
    """Options for an S3 endpoint that refuses connections."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield options_for(reserved.getsockname()[1])


@pytest.fixture
def fails_once(code):
    """A store that answers its first request with a 400 and S3's error `code`, and then works."""
    failures = [(400, f"<Error><Code>{code}</Code><Message>The reason</Message></Error>".encode())]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body = failures.pop() if failures else (200, GOLDEN_OBJECT)
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", "tag")
            self.end_headers()
            self.wfile.write(body)

        do_PUT = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, ThreadPoolExecutor() as threads:
        threads.submit(server.serve_forever, poll_interval=0.01)
        yield PayloadStore.from_url("s3://payloads", **options_for(server.server_port))
        server.shutdown()


async def first_warning(caplog):
    async with asyncio.timeout(30):
        while "trying again" not in caplog.text:
            await asyncio.sleep(0.02)


async def test_version_1_is_written_once_under_its_digest_and_opens(store, objects):
    assert [await write(store), await write(store)] == [CLAIM, CLAIM]
    assert [entry["path"] for entry in objects.list().collect()] == [GOLDEN_NAME]
    assert objects.get(GOLDEN_NAME).bytes() == GOLDEN_OBJECT
    assert await read(store) == PAYLOAD
    assert store.name() == "helikon"


async def test_50_megabytes_come_back_whole(store):
    payload = Payload(data=random.Random(0).randbytes(50_000_000))
    assert (await read(store, await write(store, payload))).data == payload.data


async def test_a_missing_object_is_named(store):
    with pytest.raises(PayloadUnavailable, match=f"{GOLDEN_NAME} in .*Store.*missing"):
        await read(store)


@pytest.mark.parametrize("content", [b"", GOLDEN_OBJECT[:-1], GOLDEN_OBJECT.replace(b"hello", b"jello")])
async def test_a_corrupt_object_is_named_and_storing_it_again_repairs_it(store, objects, content):
    objects.put(GOLDEN_NAME, content)
    with pytest.raises(PayloadUnavailable, match=f"{GOLDEN_NAME}.*corrupt"):
        await read(store)
    assert await read(store, await write(store)) == PAYLOAD


def test_one_store_serves_several_loops_at_once(store):
    payloads = [Payload(data=bytes([number % 5]) * 300_000) for number in range(20)]

    async def round_trip(payload):
        return await read(store, await write(store, payload))

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda payload: asyncio.run(round_trip(payload)), payloads)) == payloads


async def test_storing_again_renews_an_objects_age(tmp_path):
    store = PayloadStore.from_url(tmp_path)
    await write(store)
    os.utime(tmp_path / GOLDEN_NAME, (0, 0))
    await write(store)
    assert (tmp_path / GOLDEN_NAME).stat().st_mtime > 0


async def test_a_folder_is_created_and_stays_put_when_the_process_moves(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = PayloadStore.from_url("new/50% of #é?")
    monkeypatch.chdir(tmp_path.parent)
    await write(store)
    assert (tmp_path / "new/50% of #é?" / GOLDEN_NAME).read_bytes() == GOLDEN_OBJECT


@pytest.mark.parametrize("name", ["", "../secret", "v1/../secret", f"{GOLDEN_NAME}\n"])
async def test_a_claim_reaches_nothing_but_payloads(tmp_path, name):
    with pytest.raises(PayloadUnavailable, match="does not name a stored payload"):
        await read(PayloadStore.from_url(tmp_path), StorageDriverClaim({"object": name}))


async def test_a_later_version_asks_for_an_upgrade(tmp_path):
    with pytest.raises(NewerFormat, match="v2/abc"):
        await read(PayloadStore.from_url(tmp_path), StorageDriverClaim({"object": "v2/abc"}))


@pytest.mark.parametrize("url", ["", "ftp://127.0.0.1/payloads", __file__ + "/below-a-file"])
def test_a_bad_location_is_refused_at_once(url):
    with pytest.raises(ValueError, match="payload store"):
        PayloadStore.from_url(url)


async def test_the_converter_offloads_only_what_is_large_after_compression(tmp_path):
    converter = data_converter(store=tmp_path)
    values = ["small", "a" * 1_000_000, random.Random(0).randbytes(1_000_000)]
    payloads = await converter.encode(values)
    assert max(payload.ByteSize() for payload in payloads) < 1000
    assert len(list(tmp_path.glob("v1/*"))) == 1
    assert await converter.decode(payloads) == values


def test_the_converter_never_drops_an_existing_store(tmp_path):
    with pytest.raises(ValueError, match="already has external storage"):
        data_converter(store=tmp_path, base=data_converter(store=tmp_path))


async def test_wrong_credentials_fail_without_waiting_and_are_not_quoted(s3):
    store = PayloadStore.from_url(s3.url, **s3.options | {"secret_access_key": "wrong-secret"})
    with pytest.raises(PayloadUnavailable, match=r"Cannot write .*403") as caught:
        await write(store)
    assert "wrong-secret" not in str(caught.value)


@pytest.mark.parametrize("operation", [read, write])
@pytest.mark.parametrize("code", ["AuthorizationHeaderMalformed", "InvalidArgument"])
async def test_a_request_that_is_rejected_for_good_fails_with_the_cause(fails_once, code, operation):
    with pytest.raises(PayloadUnavailable, match=f"was rejected.*{code}.*The reason"):
        await operation(fails_once)


@pytest.mark.parametrize("code", ["RequestTimeout", "ExpiredToken", "NeverSeenBefore"])
async def test_any_other_400_is_waited_out(fails_once, code):
    assert await write(fails_once) == CLAIM


async def test_reads_and_writes_wait_out_an_outage(s3, caplog):
    store = PayloadStore.from_url(s3.url, **s3.options)
    await write(store)
    large = Payload(data=random.Random(0).randbytes(6_000_000))  # sent in parts
    with s3.outage():
        waiting = asyncio.gather(read(store), write(store, large))
        await first_warning(caplog)
        assert not waiting.done()
    payload, claim = await waiting
    assert payload == PAYLOAD
    assert (await read(store, claim)).data == large.data


async def test_the_wait_can_be_cancelled(unreachable, caplog):
    waiting = asyncio.create_task(write(PayloadStore.from_url("s3://payloads", **unreachable)))
    await first_warning(caplog)
    waiting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await waiting


async def test_the_wait_ends_when_patience_does(unreachable):
    store = PayloadStore.from_url("s3://payloads", patience=timedelta(seconds=1), **unreachable)
    with pytest.raises(PayloadUnavailable, match=f"{GOLDEN_NAME}.*gave up after 0:00:01"):
        await read(store)
