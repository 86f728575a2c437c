import pytest

from helikon_temporal.agents.items import Attachment
from helikon_temporal.agents.results import ToolOutput
from helikon_temporal.agents.signature import ArgumentRole, InvalidArguments
from helikon_temporal.agents.tools import ToolEffect
from helikon_temporal.errors import RegistrationError
from helikon_temporal.mcp import IDEMPOTENCY_KEY, McpServer
from tests.integration.mcp.shop import use


async def by_name(server):
    return {tool.name: tool for tool in await server.list_tools()}


async def test_results_keep_their_errors_files_and_structure(shop):
    server = shop.toolset()

    assert await use(server, "sold_out") == ToolOutput("Nothing left", is_error=True)
    assert await use(server, "stock") == ToolOutput('{"bolts": 3}')
    assert await use(server, "photo") == ToolOutput(
        "The shelf",
        (
            Attachment(media_type="image/png", data=b"\x89PNG"),
            Attachment(media_type="application/pdf", data=b"%PDF", name="label.pdf"),
        ),
    )


async def test_structured_content_follows_text_that_lacks_it(shop):
    server = shop.toolset()

    for texts, data, expected in [
        (["One part"], {"parts": ["écrou"]}, 'One part\n{"parts": ["écrou"]}'),
        (["13"], {"result": 3}, '13\n{"result": 3}'),
        (["3"], {"kilos": 3}, '3\n{"kilos": 3}'),
        (["bolt"], {"result": ["bolt", "nut"]}, 'bolt\n{"result": ["bolt", "nut"]}'),
        (["bolt"], {"result": "bolt", "more": True}, 'bolt\n{"result": "bolt", "more": true}'),
    ]:
        assert (await use(server, "report", texts=texts, data=data)).text == expected


async def test_structured_content_that_the_text_carries_is_not_doubled(shop):
    server = shop.toolset()

    for texts, data in [
        (["In stock:", '{"nuts":1,\n"bolts":3}'], {"bolts": 3, "nuts": 1}),
        (["A whole file"], {"content": "A whole file"}),
    ]:
        assert (await use(server, "report", texts=texts, data=data)).text == "\n".join(texts)
    for value, expected in [
        (True, "true"),
        (1.5, "1.5"),
        ([], "[]"),
        ({"bolts": 3}, '{"bolts":3}'),
        (["bolt", "3", 4, None, [["nut"], {}]], "bolt\n3\n4\nnut\n{}"),
    ]:
        assert (await use(server, "echo", value=value)).text == expected


async def test_a_large_result_arrives_whole_with_the_key_in_meta(any_shop):
    result = await use(any_shop.toolset(), "repeat", text="é", times=2_000_000)

    assert result == ToolOutput("é" * 2_000_000)
    assert any_shop.events("tools/call")[0]["params"]["_meta"][IDEMPOTENCY_KEY] == "key-1"


async def test_arguments_that_break_the_schema_are_not_sent(shop):
    with pytest.raises(InvalidArguments, match="a: '1' is not of type 'integer'") as raised:
        await use(shop.toolset(), "add", a="1")

    assert "'b' is a required property" in str(raised.value)
    assert shop.calls() == []


async def test_names_are_filtered_prefixed_and_made_fit_for_providers(http_shop):
    server = http_shop.toolset(prefix="shop_", only=["files.read", "add", "crash"], exclude=["crash"])

    tools = await by_name(server)

    assert list(tools) == ["shop_add", "shop_files_read"]
    assert tools["shop_add"].spec.description == "Add two numbers."
    assert (await use(server, "shop_files_read", path="a")).text == "contents of a"


async def test_hints_count_only_when_trusted_and_options_beat_them(http_shop):
    async def effect(**options):
        return (await by_name(http_shop.toolset(**options)))["add"].effect

    assert await effect() is ToolEffect.SIDE_EFFECT
    assert await effect(trust_hints=True) is ToolEffect.READ_ONLY
    assert await effect(trust_hints=True, tools={"add": {"effect": ToolEffect.WRITE}}) is ToolEffect.WRITE


async def test_a_tools_own_options_add_to_the_defaults(shop):
    own = {"name": "sh", "needs_approval": False, "roles": {"command": ArgumentRole.COMMAND}}

    tools = await by_name(
        shop.toolset(defaults={"max_attempts": 1, "needs_approval": True}, tools={"shell": own})
    )

    assert (tools["add"].max_attempts, tools["add"].needs_approval) == (1, True)
    assert (tools["sh"].max_attempts, tools["sh"].needs_approval) == (1, False)
    assert tools["sh"].roles == {"command": ArgumentRole.COMMAND}


async def test_options_that_fit_no_tool_are_refused_rather_than_ignored(http_shop):
    for options, complaint in [
        ({"tools": {"shel": {"needs_approval": True}}}, "no tool called 'shel'.*shell"),
        ({"exclude": ["crsh"]}, "no tool called 'crsh'"),
        ({"tools": {"shell": {"roles": {"cmd": ArgumentRole.COMMAND}}}}, "argument of shell called 'cmd'"),
        ({"defaults": {"roles": {"pth": ArgumentRole.PATH}}}, "no argument called 'pth'.*path"),
        ({"tools": {"shell": {"name": "add"}}}, "'add' and 'shell' would both be called 'add'"),
    ]:
        with pytest.raises(RegistrationError, match=complaint):
            await http_shop.toolset(**options).list_tools()


@pytest.mark.parametrize(
    ("build", "complaint"),
    [
        (lambda: McpServer.stdio("server", "--flag"), "`args` is a list"),
        (lambda: McpServer.stdio("server", exclude="crash"), "`exclude` is a list"),
        (
            lambda: McpServer.stdio("server", defaults={"need_approval": True}),
            "need_approval.*needs_approval",
        ),
        (lambda: McpServer.stdio("server", defaults={"roles": {"file": "path"}}), "file.*ArgumentRole"),
        (lambda: McpServer.http("127.0.0.1/mcp"), "http://"),
    ],
)
def test_bad_settings_fail_before_any_connection(build, complaint):
    with pytest.raises(RegistrationError, match=complaint):
        build()
