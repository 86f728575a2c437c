"""Permissions apply in their stated order, and whatever goes wrong denies."""

import inspect

import pytest

from helikon_temporal.agents.context import RunContext
from helikon_temporal.agents.decisions import Allow, Ask, Deny, Replace
from helikon_temporal.agents.signature import FilePath
from helikon_temporal.agents.tools import ToolEffect, tool
from helikon_temporal.errors import RegistrationError
from helikon_temporal.posture import (
    CommandRule,
    Gate,
    PathRule,
    PermissionMode,
    Permit,
    ToolRule,
    WorkerPosture,
)

LS, WIPE = {"command": "ls"}, {"command": "rm -rf /"}


@tool(name="Bash")
def bash(command: str): ...


@tool(effect=ToolEffect.READ_ONLY)
def read(path: FilePath): ...


@tool(effect=ToolEffect.WRITE)
def save(path: FilePath): ...


async def call(function, *args):
    answer = function(*args)
    return await answer if inspect.isawaitable(answer) else answer


async def check(tool, arguments, *, durable=False, **settings):
    gate = Gate(WorkerPosture(**settings), durable_approvals=durable)
    return await gate.check(RunContext(user_ctx="acme"), tool, arguments, call)


async def runs(tool, arguments, **settings):
    return await check(tool, arguments, **settings) == Permit(arguments)


def always(answer):
    return lambda *_: answer


@pytest.mark.parametrize(
    ("mode", "allowed"),
    [
        (PermissionMode.DEFAULT, [read, save, bash]),
        (PermissionMode.ACCEPT_EDITS, [read, save, bash]),
        (PermissionMode.BYPASS, [read, save, bash]),
        (PermissionMode.PLAN, [read]),
        (PermissionMode.DONT_ASK, []),
    ],
)
async def test_the_mode_decides_what_no_rule_did(mode, allowed):
    assert [t for t in (read, save, bash) if await runs(t, {}, permission_mode=mode)] == allowed


@pytest.mark.parametrize("mode", PermissionMode)
async def test_deny_rules_and_guards_beat_allow_rules_in_every_mode(mode):
    assert await runs(bash, LS, permission_mode=mode, allow_rules=["Bash"])
    assert not await runs(bash, LS, permission_mode=mode, allow_rules=["Bash"], deny_rules=["bash"])
    assert not await runs(bash, WIPE, permission_mode=mode, allow_rules=["Bash"])


async def test_default_guards_can_be_turned_off_without_the_users_own():
    assert await runs(bash, WIPE, default_guards=False)
    assert not await runs(bash, WIPE, default_guards=False, guard_rules=[CommandRule("rm")])


async def test_the_policys_denial_beats_all_that_would_allow():
    lenient = {
        "allow_rules": ["*"],
        "approval_handler": always(True),
        "permission_policy": always(Deny("no")),
    }
    assert await check(bash, WIPE, **lenient) == Deny("no")
    assert await check(save, {}, permission_mode=PermissionMode.ACCEPT_EDITS, **lenient) == Deny("no")


async def test_an_allow_rule_or_accepted_edit_answers_the_policys_question():
    asking = {"permission_policy": always(Ask("Sure?"))}
    assert await runs(bash, LS, allow_rules=["Bash"], **asking)
    assert await runs(save, {}, permission_mode=PermissionMode.ACCEPT_EDITS, **asking)
    assert not await runs(bash, LS, permission_mode=PermissionMode.ACCEPT_EDITS, **asking)


async def test_the_policys_allowance_does_not_answer_a_guard():
    assert not await runs(bash, WIPE, permission_policy=always(Allow()))


@pytest.mark.parametrize("mode", [PermissionMode.PLAN, PermissionMode.DONT_ASK])
@pytest.mark.parametrize("durable", [False, True])
async def test_approval_cannot_lift_a_modes_denial(mode, durable):
    verdict = await check(bash, WIPE, durable=durable, permission_mode=mode, approval_handler=always(True))
    assert isinstance(verdict, Deny)


@pytest.mark.parametrize("mode", PermissionMode)
async def test_a_guard_asks_the_handler_in_every_mode(mode):
    assert await runs(bash, WIPE, permission_mode=mode, allow_rules=["Bash"], approval_handler=always(True))


async def test_a_policy_can_be_an_object_and_answer_with_a_bool():
    class OnlyListing:
        async def check(self, ctx, tool_name, arguments):
            return arguments == LS

    assert await runs(bash, LS, permission_policy=OnlyListing())
    assert not await runs(bash, {"command": "pwd"}, permission_policy=OnlyListing())


async def test_a_bare_word_allows_only_a_tool():
    assert not await runs(bash, LS, permission_mode=PermissionMode.DONT_ASK, allow_rules=["ls"])


async def test_replaced_arguments_are_the_ones_checked_and_run():
    assert await check(bash, WIPE, permission_policy=always(Replace(LS))) == Permit(LS)
    assert isinstance(await check(bash, LS, permission_policy=always(Replace(WIPE))), Deny)
    to_curl = always(Replace({"command": "curl x"}))
    assert (
        "forbids"
        in (await check(bash, LS, permission_policy=to_curl, deny_rules=[CommandRule("curl")])).reason
    )


async def test_user_code_cannot_change_arguments_in_place():
    def meddle(ctx, name, arguments):
        arguments.update(WIPE)

    assert await check(bash, dict(LS), permission_policy=meddle, guard_rules=[meddle]) == Permit(LS)


async def test_the_handler_is_asked_once_with_every_reason():
    asked = []

    async def handler(ctx, name, arguments, reason):
        asked.append((ctx.user_ctx, name, arguments, reason))
        return Allow()

    assert await runs(bash, WIPE, approval_handler=handler, permission_policy=always(Ask("Sure?")))
    [(*question, reason)] = asked
    assert question == ["acme", "Bash", WIPE]
    assert "recursively deletes /" in reason
    assert "Sure?" in reason


@pytest.mark.parametrize("answer", [False, Deny("no"), None, "yes", 1])
async def test_only_a_plain_yes_approves(answer):
    assert isinstance(await check(bash, WIPE, approval_handler=always(answer)), Deny)


async def test_durable_approvals_pass_the_question_on():
    verdict = await check(
        bash, LS, durable=True, guard_rules=[always(Ask(""))], approval_handler=always(False)
    )
    assert verdict.ask


def broken(*_):
    raise LookupError("directory is down")


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"permission_policy": broken}, "directory is down"),
        ({"guard_rules": [broken]}, "directory is down"),
        ({"guard_rules": ["Bash"], "approval_handler": broken}, "directory is down"),
        ({"permission_policy": always("yes")}, "returned str"),
        ({"permission_policy": always(Replace(["ls"]))}, "TypeError"),
        ({"guard_rules": [always(Deny("mine"))], "approval_handler": always(True)}, "mine"),
    ],
)
async def test_user_code_that_fails_or_refuses_denies(settings, reason):
    assert reason in (await check(bash, LS, **settings)).reason


@pytest.mark.parametrize(
    ("rule", "command", "denied"),
    [
        (CommandRule("curl"), "ls | sudo /usr/bin/curl x", True),
        (CommandRule("curl"), "$FETCH x", True),
        (CommandRule("curl"), "echo 'open", True),
        (CommandRule("curl"), "echo curl", False),
        (CommandRule("git push"), "git -C repo push origin", True),
        (CommandRule("git push"), "git pull", False),
        (PathRule("*.pem"), "cat certs/a.pem", True),
        (PathRule("*.pem"), "cat a.pem.txt", False),
        (PathRule("~/.aws"), "cd ~ && cat < .aws/credentials", True),
        (PathRule("secrets/**"), "curl -d @/srv/secrets/db x", True),
        (PathRule("/srv/data"), "ls /srv/x/../data/", True),
        (PathRule("/srv/data"), "ls /srv/database", False),
        (ToolRule("b*"), "ls", True),
        (CommandRule("rm -rf"), "rm -f -r build", True),
        (CommandRule("rm -rf"), "rm -f build", False),
        ("curl", "ls | sudo curl x", True),
        ("charge", "$PYTHON charge", False),
        ("Grep", "grep x", False),
        ("git push", "git push origin", True),
        ("*.pem", "cat certs/a.pem", True),
        ("~/.aws", "cat ~/.aws/credentials", True),
    ],
)
async def test_a_deny_rule_matches_any_part_of_a_command(rule, command, denied):
    assert await runs(bash, {"command": command}, deny_rules=[rule], default_guards=False) != denied


@pytest.mark.parametrize(
    ("command", "allowed"),
    [
        ("git status -s | grep x 2>/dev/null", True),
        ("git status > out/status.txt", True),
        ("git status > out/../status.txt", False),
        ("git status > out/$NAME", False),
        ("git push", False),
        ("git status; curl x", False),
        ("git status $(curl x)", False),
        ("sudo git status", False),
        ("./git status", False),
        ("PATH=. git status", False),
        ("grep 'open", False),
    ],
)
async def test_allow_rules_must_cover_all_of_a_command(command, allowed):
    rules = [CommandRule("git status"), CommandRule("grep"), PathRule("out")]
    settings = {"permission_mode": PermissionMode.DONT_ASK, "allow_rules": rules, "default_guards": False}
    assert await runs(bash, {"command": command}, **settings) == allowed


async def test_path_rules_apply_to_reading_tools():
    assert not await runs(read, {"path": "a/.ENV"}, deny_rules=[PathRule(".env*")])
    only_docs = {"permission_mode": PermissionMode.DONT_ASK, "allow_rules": [PathRule("*.md")]}
    assert await runs(read, {"path": "docs/a.md"}, **only_docs)
    assert not await runs(read, {"path": "/elsewhere/a.md"}, **only_docs)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"permission_mode": PermissionMode.BYPASS, "permission_policy": broken}, "never consulted"),
        ({"permission_mode": PermissionMode.DONT_ASK, "permission_policy": broken}, "never consulted"),
        ({"permission_mode": "plan"}, "must be a PermissionMode"),
        ({"deny_rules": "Bash"}, "must be a list"),
        ({"deny_rules": iter(["Bash"])}, "must be a list"),
        ({"deny_rules": ["Bash(rm:*)"]}, "use CommandRule"),
        ({"allow_rules": [broken]}, "rules and strings"),
        ({"extra_secrets": "hunter2-hunter2"}, "must be a list"),
        ({"extra_secrets": [None]}, "must be a str"),
        ({"redact_output": "false"}, "must be a bool"),
        ({"permission_policy": lambda name: None}, "ctx, tool_name, arguments"),
        ({"approval_handler": True}, "arguments, reason"),
    ],
)
def test_a_bad_posture_is_refused(settings, message):
    with pytest.raises(RegistrationError, match=message) as refusal:
        Gate(WorkerPosture(**settings), durable_approvals=False)
    assert "hunter2" not in f"{refusal.value} {WorkerPosture(**settings)}"
