"""Finding the server and the application, and saying what is wrong when that fails."""

import asyncio
import socket
import sys

import pytest
from temporalio.client import Client

from helikon_temporal import LlmAgent, TemporalRunner
from helikon_temporal.cli.failures import CommandError
from helikon_temporal.cli.loading import load
from helikon_temporal.codecs import Encryption, data_converter, generate_key
from helikon_temporal.testing import ScriptedModel
from tests.commands import assert_refused
from tests.support import with_converter

TLS_HANDSHAKE = b"\x16\x03"


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "cli_shop").mkdir()
    (tmp_path / "cli_shop/__init__.py").write_text("answer = 42\n")
    (tmp_path / "cli_shop/app.py").write_text("from . import answer\n")
    (tmp_path / "cli_needs_more.py").write_text("\nimport not_installed_anywhere\n")
    (tmp_path / "cli_typo.py").write_text("def f(:\n")
    yield
    for name in [name for name in sys.modules if name.startswith("cli_")]:
        del sys.modules[name]


@pytest.mark.parametrize(
    "reference", ["cli_shop.app:answer", "cli_shop/app.py:answer", "cli_shop:answer.real"]
)
def test_an_object_is_found_by_module_or_by_file(project, reference):
    assert load(reference) == 42


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("cli_shop", "must have the form module:attr"),
        ("cli_absent.app:x", "no module 'cli_absent.app'"),
        ("absent.py:x", "no file 'absent.py'"),
        ("cli_shop.app:x", "app.py has no 'x'"),
        ("cli_needs_more:x", r"cli_needs_more.py:2: .*'not_installed_anywhere'"),
        ("cli_typo:x", r'cli_typo.py", line 1.*SyntaxError'),
    ],
)
def test_a_bad_reference_is_explained(project, reference, message):
    with pytest.raises(CommandError, match=message):
        load(reference)


async def test_mistakes_are_one_line_that_names_the_cause(helikon):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        mistakes = {
            "helikon dev": helikon("runs", "list", "--address", f"127.0.0.1:{unused.getsockname()[1]}"),
            "nowhere": helikon("runs", "list", "--namespace", "nowhere"),
            "staging": helikon("runs", "list", "--profile", "staging"),
            "--seed must be JSON": helikon("run", "shop", "Go", "--seed", "{a: 1}"),
            "No run has the id 'absent'": helikon("runs", "cancel", "absent"),
            "DataConverter or a Client": helikon("runs", "list", HELIKON_CLIENT="os:getcwd"),
        }
        for cause, command in mistakes.items():
            assert_refused(await command, cause)


async def test_a_profile_says_where_the_server_is(helikon, client, tmp_path):
    address = client.service_client.config.target_host
    (tmp_path / "temporal.toml").write_text(
        f'[profile.staging]\naddress = "{address}"\nnamespace = "elsewhere"\n'
    )

    assert_refused(await helikon("runs", "list", "--profile", "staging", TEMPORAL_ADDRESS=""), "elsewhere")


@pytest.mark.parametrize(
    ("settings", "opening"),
    [({}, b"PR"), ({"TEMPORAL_TLS": "true"}, TLS_HANDSHAKE), ({"TEMPORAL_API_KEY": "k"}, TLS_HANDSHAKE)],
    ids=["plain", "TLS", "API key"],
)
async def test_temporals_settings_turn_tls_on(helikon, settings, opening):
    heard = asyncio.Queue()

    async def listen(reader, writer):
        heard.put_nowait(await reader.readexactly(2))
        writer.close()

    async with await asyncio.start_server(listen, "127.0.0.1", 0) as server:
        address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        assert_refused(await helikon("runs", "list", "--address", address, **settings), "Cannot connect")

    assert heard.get_nowait() == opening


async def test_a_run_behind_a_codec_needs_the_applications_converter(helikon, client, serve, tmp_path):
    key = generate_key()
    (tmp_path / "app.py").write_text(
        "import os\n"
        "from temporalio.client import Client\n"
        "from helikon_temporal.codecs import Encryption, data_converter\n"
        f"converter = data_converter(encryption=Encryption({{'k': {key!r}}}))\n"
        "async def connect():\n"
        "    return await Client.connect(os.environ['TEMPORAL_ADDRESS'], data_converter=converter)\n"
    )
    sealed = with_converter(client, data_converter(encryption=Encryption({"k": key})))
    runner = await serve(LlmAgent(name="shop", model=ScriptedModel(["Confidential"])), client=sealed)
    run_id = (await runner.run("shop", "Go")).run_id
    history = await client.get_workflow_handle(run_id).fetch_history()
    (tmp_path / "history.json").write_text(history.to_json())
    without, by_converter, by_client, replayed, replayed_without = await asyncio.gather(
        helikon("runs", "show", run_id),
        helikon("runs", "show", run_id, "--client", "app:converter"),
        helikon("runs", "show", run_id, HELIKON_CLIENT="app:connect"),
        helikon("replay", "history.json", "--client", "app:converter"),
        helikon("replay", "history.json"),
    )

    assert_refused(without, "--client")
    assert "Confidential" in by_converter.out
    assert "Confidential" in by_client.out
    assert replayed.out == "Histories replayed: 1\n"
    assert replayed_without.status == 1


async def test_dev_keeps_runs_across_a_restart_and_prints_only_where_it_is(helikon, tmp_path):
    port, ui_port = free_ports(2)
    for first_time in (True, False):
        server = helikon("dev", "--port", port, "--ui-port", ui_port)
        await server.prints("Runs")
        client = await Client.connect(f"127.0.0.1:{port}")
        if first_time:
            await TemporalRunner(client).start("shop", "Remember me", run_id="kept")
            socket.create_connection(("127.0.0.1", ui_port)).close()
            assert_refused(await helikon("dev", "--port", port, "--ui-port", ui_port), str(port), "--port")
            server.process.terminate()
        else:
            assert (await TemporalRunner(client).attach("kept").transcript())[0].text == "Remember me"
            server.press_ctrl_c()

        assert ((await server).status, server.err) == (0, "")
        assert [line.split()[0] for line in server.out.splitlines()] == ["Temporal", "UI", "Runs"]
