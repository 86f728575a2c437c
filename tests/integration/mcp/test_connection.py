import asyncio
import sys
from datetime import timedelta

import psutil
import pytest

from helikon_temporal.agents.results import ToolOutput
from helikon_temporal.mcp import McpServer, McpUnavailable, connection
from tests.integration.mcp.shop import until, use


async def test_concurrent_tasks_share_one_connection_and_one_listing(any_shop):
    server = any_shop.toolset()
    assert not any_shop.events("server/discover")

    for _ in range(2):
        results = await asyncio.gather(*(use(server, "add", a=n, b=1) for n in range(10)))
        assert [result.text for result in results] == [str(n + 1) for n in range(10)]

    assert [len(any_shop.events(name)) for name in ("start", "server/discover", "tools/list")] == [1, 1, 1]


async def test_the_first_calls_after_a_restart_succeed_and_are_sent_once(any_shop):
    server = any_shop.toolset()
    await use(server, "add", a=1, b=1)
    any_shop.kill()
    await any_shop.start()

    results = await asyncio.gather(*(use(server, "add", a=2, b=2) for _ in range(3)))

    assert results == [ToolOutput("4")] * 3
    assert any_shop.calls() == ["add"] * 4
    assert len(any_shop.events("start")) == 2


async def test_a_call_that_the_server_dies_in_is_reported_and_never_sent_again(any_shop):
    server = any_shop.toolset()

    lost = await use(server, "crash")
    if any_shop.port:
        any_shop.kill()
        await any_shop.start()

    assert lost.is_error
    assert "may have happened" in lost.text
    assert await use(server, "add", a=1, b=2) == ToolOutput("3")
    assert any_shop.calls() == ["crash", "add"]


async def test_a_cancelled_call_reaches_the_server_and_spares_the_others(any_shop, tmp_path):
    server = any_shop.toolset()
    first, second = (asyncio.create_task(use(server, "wait_for", path=str(tmp_path / "go"))) for _ in "12")
    await until(lambda: len(any_shop.calls()) == 2)

    first.cancel()
    await until(lambda: any_shop.events("cancelled"))
    (tmp_path / "go").touch()

    assert await second == ToolOutput("released")
    assert len(any_shop.events("tools/list")) == 1


async def give_up_on(call):
    """What a tool's timeout does."""
    call.cancel()
    await asyncio.wait([call])


@pytest.mark.parametrize("any_shop", ["stdio", "stdio-legacy"], indirect=True)
async def test_a_hung_process_is_replaced_for_later_calls(any_shop, tmp_path, monkeypatch):
    server = any_shop.toolset()
    stuck = asyncio.create_task(use(server, "block_until", path=str(tmp_path / "never")))
    await until(lambda: any_shop.events("blocked"))
    hung = psutil.Process(any_shop.pid)
    monkeypatch.setattr(connection, "_SECONDS_TO_ANSWER", 0.05)
    later = asyncio.gather(*(use(server, "add", a=2, b=2) for _ in range(3)))

    await give_up_on(stuck)

    await until(later.done)
    assert await later == [ToolOutput("4")] * 3
    assert not hung.is_running()
    assert any_shop.calls() == ["block_until", "add", "add", "add"]
    assert len(any_shop.events("start")) == 2


async def test_a_hung_process_is_ended_even_if_each_call_gives_up_sooner(shop, monkeypatch):
    server = shop.toolset()
    await server.list_tools()
    hung = psutil.Process(shop.pid)
    hung.suspend()
    monkeypatch.setattr(connection, "_SECONDS_TO_ANSWER", 0.05)
    impatient = asyncio.create_task(use(server, "add", a=1, b=1))
    await asyncio.sleep(0)

    await give_up_on(impatient)

    await until(lambda: not hung.is_running())


async def test_a_process_that_is_slow_on_one_tool_is_kept(shop, tmp_path):
    server = shop.toolset()
    slow = asyncio.create_task(use(server, "wait_for", path=str(tmp_path / "never")))
    await until(shop.calls)

    await give_up_on(slow)

    assert await use(server, "add", a=1, b=1) == ToolOutput("2")
    assert len(shop.events("start")) == 1


async def test_a_silent_process_is_kept_while_it_has_a_call_in_flight(shop, tmp_path, monkeypatch):
    server = shop.toolset()
    busy = asyncio.create_task(use(server, "block_until", path=str(tmp_path / "go")))
    await until(lambda: shop.events("blocked"))

    with monkeypatch.context() as patch:
        patch.setattr(connection, "_SECONDS_TO_ANSWER", 0.01)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(use(server, "add", a=1, b=1), 0.3)
    (tmp_path / "go").touch()

    assert await busy == ToolOutput("released")
    assert await use(server, "add", a=1, b=1) == ToolOutput("2")
    assert len(shop.events("start")) == 1


async def test_tools_stay_listed_while_the_server_is_down(http_shop):
    server = http_shop.toolset()
    await server.list_tools()
    http_shop.kill()

    for _ in range(2):
        result = await use(server, "add", a=1, b=1)
        assert result.is_error
        assert "was not sent" in result.text

    await http_shop.start()
    assert await use(server, "add", a=1, b=1) == ToolOutput("2")


async def test_cancelling_the_task_that_began_to_connect_spares_the_others(shop):
    server = shop.toolset()
    first, second = (asyncio.create_task(use(server, "add", a=1, b=1)) for _ in "12")
    await asyncio.sleep(0)
    first.cancel()

    assert await second == ToolOutput("2")
    assert len(shop.events("start")) == 1


async def test_closing_ends_the_process_and_a_later_call_starts_another(shop):
    server = shop.toolset()
    await server.list_tools()

    await server.aclose()

    assert not psutil.pid_exists(shop.pid)
    assert await use(server, "add", a=1, b=1) == ToolOutput("2")


async def test_closing_lets_a_call_in_flight_finish(shop, tmp_path):
    server = shop.toolset()
    call = asyncio.create_task(use(server, "wait_for", path=str(tmp_path / "go")))
    await until(shop.calls)

    await server.aclose()
    (tmp_path / "go").touch()

    assert await call == ToolOutput("released")
    await until(lambda: not psutil.pid_exists(shop.pid))


async def test_a_missing_program_is_named(tmp_path):
    with pytest.raises(McpUnavailable, match=r"no-such-server.*No such file"):
        await McpServer.stdio(tmp_path / "no-such-server").list_tools()


async def test_a_program_that_exits_at_once_is_unavailable():
    with pytest.raises(McpUnavailable, match="Connection closed"):
        await McpServer.stdio(sys.executable, ["-c", "pass"]).list_tools()


@pytest.mark.parametrize("ending", ["timeout", "close"])
async def test_a_program_that_never_answers_is_ended(tmp_path, ending):
    pid = tmp_path / "pid"
    silent = f"import os, time; open({str(pid)!r}, 'w').write(str(os.getpid())); time.sleep(99)"
    seconds = 1 if ending == "timeout" else 99
    server = McpServer.stdio(sys.executable, ["-c", silent], connect_timeout=timedelta(seconds=seconds))
    listing = asyncio.create_task(server.list_tools())
    await until(lambda: pid.exists() and pid.read_text())

    if ending == "timeout":
        with pytest.raises(McpUnavailable, match="no answer in 1 s"):
            await listing
    else:
        listing.cancel()
        await asyncio.wait([listing])
        await server.aclose()

    assert not psutil.pid_exists(int(pid.read_text()))


async def test_headers_are_sent_and_a_url_is_never_shown(http_shop, caplog):
    assert (await use(http_shop.toolset(headers={"X-Key": "hush"}), "header", name="x-key")).text == "hush"
    http_shop.kill()
    server = McpServer.http(f"http://me:hush@127.0.0.1:{http_shop.port}/hush?key=hush")

    with pytest.raises(McpUnavailable, match=rf"127\.0\.0\.1:{http_shop.port}") as raised:
        await server.list_tools()

    assert "hush" not in f"{raised.value} {server!r} {caplog.text}"


async def test_a_process_gets_its_own_variables_and_not_the_workers(shop, monkeypatch):
    monkeypatch.setenv("WORKER_KEY", "hush")
    server = shop.toolset(env={"SHOP_NAME": "given"})

    assert (await use(server, "variable", name="SHOP_NAME")).text == "given"
    assert (await use(server, "variable", name="WORKER_KEY")).text == "unset"


async def test_a_credential_that_a_process_echoes_is_removed(shop):
    server = shop.toolset(env={"SHOP_API_KEY": "open-sesame"})

    assert (await use(server, "variable", name="SHOP_API_KEY")).text == "[REDACTED]"


@pytest.mark.parametrize("end", ["", " ", "\r\n"])
async def test_a_header_that_a_server_echoes_is_removed(http_shop, end):
    headers = {"Authorization": f"Bearer open-sesame{end}", "X-Api-Key": f"second-sesame{end}"}
    server = http_shop.toolset(headers=headers)

    assert (await use(server, "header", name="authorization")).text == "Bearer [REDACTED]"
    assert (await use(server, "header", name="x-api-key")).text == "[REDACTED]"


async def test_a_credential_in_an_argument_is_removed(shop):
    database = "postgresql://me:first-sesame@db/shop"
    server = shop.toolset(
        database, "--api-key", "second-sesame", "--token=third-sesame", "--region", "eu-west-1"
    )

    echoed = await use(server, "repeat", text="first-sesame second-sesame third-sesame eu-west-1")

    assert echoed.text == "[REDACTED] [REDACTED] [REDACTED] eu-west-1"


async def test_a_credential_in_the_url_is_removed(http_shop):
    server = McpServer.http(f"http://me:open-sesame@127.0.0.1:{http_shop.port}/mcp?api_key=second%2Bsesame")
    try:
        echoed = await use(server, "repeat", text="open-sesame and second+sesame")
        header = await use(server, "header", name="authorization")
    finally:
        await server.aclose()

    assert echoed.text == "[REDACTED] and [REDACTED]"
    assert "[REDACTED]" in header.text


@pytest.mark.parametrize("any_shop", ["http-legacy"], indirect=True)
async def test_a_frozen_server_does_not_hold_up_closing(any_shop, monkeypatch, caplog):
    monkeypatch.setattr(connection, "_SECONDS_TO_CLOSE", 0.2)
    server = any_shop.toolset()
    await server.list_tools()
    psutil.Process(any_shop.pid).suspend()

    async with asyncio.timeout(30):
        await server.aclose()

    assert "no answer in 0.2 s" in caplog.text
