"""The built-in guards stop destructive calls and leave ordinary work alone. No command here is ever run."""

import shlex
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helikon_temporal.agents.signature import FilePath, ShellCommand
from helikon_temporal.agents.tools import ToolEffect, tool
from helikon_temporal.posture.footprint import footprint_of
from helikon_temporal.posture.guards import objection_to

seeded = settings(derandomize=True, deadline=None, max_examples=300, database=None)


def table(name):
    """One command a line. Inside one, ⏎ is a line feed and ␍ a carriage return."""
    lines = (Path(__file__).parent / "tables" / name).read_text(encoding="utf-8").splitlines()
    return [line.replace("⏎", "\n").replace("␍", "\r") for line in lines]


DESTRUCTIVE, HARMLESS = table("destructive_commands.txt"), table("harmless_commands.txt")


@tool(name="Bash")
def bash(command: str, cwd: str = ""): ...


def objection(guarded=bash, /, **arguments):
    return objection_to(footprint_of(guarded, arguments))


@pytest.fixture(autouse=True, scope="module")
def _in_a_project(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", "/home/alice")
        patch.chdir(tmp_path_factory.mktemp("project"))
        yield


@pytest.mark.parametrize("command", DESTRUCTIVE)
def test_a_destructive_command_is_understood_and_asks(command):
    assert objection(command=command).startswith(("The call recursively deletes", "The call changes"))


@pytest.mark.parametrize("command", [*HARMLESS, "", "  \n"])
def test_ordinary_work_passes(command):
    assert objection(command=command) is None


WRAPPINGS = [
    lambda script: f"bash -lc {shlex.quote(script)}",
    lambda script: f"sudo -n sh -c {shlex.quote(script)}",
    lambda script: f"(\n{script}\n)",
    lambda script: f"true && {{\n{script}\n}}",
    lambda script: f"if true; then\n{script}\nfi",
    lambda script: f"out=$(\n{script}\n)",
]


@seeded
@given(st.sampled_from(DESTRUCTIVE + HARMLESS), st.lists(st.sampled_from(WRAPPINGS), max_size=3))
def test_wrapping_a_command_does_not_change_the_verdict(command, wrappings):
    wrapped = command
    for wrap in wrappings:
        wrapped = wrap(wrapped)
    assert objection(command=wrapped) == objection(command=command)


@seeded
@given(st.sampled_from(DESTRUCTIVE) | st.text())
def test_quoted_text_is_only_text(text):
    assert objection(command=f"echo {shlex.quote(text.replace(chr(0), ''))}") is None


FRAGMENTS = "rm -rf / ~ $( ) ` ' \" \\ { } , ${ x= <<E E < > | && ; # [ ] * cd sh -c find xargs \n \ud800"


@seeded
@given(st.lists(st.sampled_from([*FRAGMENTS.split(" "), " ", " "]), max_size=14).map("".join))
def test_any_text_gets_a_verdict(command):
    assert isinstance(objection(command=command), str | None)


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("echo 'open", "could not be parsed"),
        ("echo '<<A '\nrm -rf /\nA\ncat <<B; ls\nB", "could not be parsed"),
        ("bash -c 'if true; then'", "could not be parsed"),
        ("echo " + "x" * 131_072, "131,077 bytes, over the limit of 131,072"),
        ("echo " + "$(echo " * 17 + ")" * 17, "limit of 16 levels"),
        ("sudo " * 17 + "ls", "limit of 16 levels"),
        ("{ " * 500 + "ls" + "; }" * 500, "nested too deeply"),
        ("echo " + "${a:-" * 500 + "}" * 500, "nested too deeply"),
        ("echo " + "a " * 15_000, "too many parts"),
        ("cd " + "a/" * 2000 + "; cat " + "b " * 1000, "too many parts"),
        ("a|" * 5000, "limit of 256 pipes"),
        (")" * 100_000, "too long to parse"),
        ("a=xx;" + "a=$a$a;" * 60, "too many parts"),
        ("echo " + "{a,b}" * 30, "too large"),
        ("touch " + "a/" * 3000, "limit of 4,096"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_checked_asks_and_says_why(command, reason):
    assert reason in objection(command=command)


def test_long_ordinary_commands_are_within_the_limits():
    assert objection(command="cat > a.py <<'EOF'\n" + "print('hello')\n" * 8000 + "EOF") is None
    assert objection(command="cat > a.md <<'EOF'\n" + "| a | b |\n" * 2000 + "EOF") is None
    assert objection(command=" && ".join(["mkdir -p out/a"] * 500)) is None


@pytest.mark.parametrize("name", ["Write", "write", "EDIT"])
@pytest.mark.parametrize("argument", ["path", "file_path", "filePath"])
def test_write_and_edit_are_guarded_by_name(name, argument):
    writer = tool(lambda: None, name=name)
    for path in ["/etc/hosts", "a/../.env", "~/.ssh/config", "x/.git/config", "../../../../../etc/hosts"]:
        assert objection(writer, **{argument: path})
    assert objection(writer, **{argument: ".gitignore", "file_text": "/etc/hosts"}) is None


def test_an_unusual_argument_name_is_still_guarded():
    assert objection(tool(lambda line: None, name="bash"), line="rm -rf /")


def test_a_command_given_as_words_or_with_a_directory_is_guarded():
    assert objection(command=["rm", "-rf", "/"])
    assert objection(command=["ls", "rm -rf /"])
    assert objection(command=["echo", "rm -rf /"]) is not None  # may be two commands
    assert objection(command="rm hosts", cwd="/etc")
    assert objection(command=["ls", "-l", "/"]) is None


def test_declared_roles_are_guarded_under_any_tool_name():
    @tool
    def deploy(steps: list[ShellCommand], log: FilePath | None, note: str): ...

    @tool(effect=ToolEffect.READ_ONLY)
    def read(path: FilePath): ...

    assert objection(deploy, steps=["make all", "rm -rf ~"])
    assert objection(deploy, steps=[], log="/etc/log")
    assert objection(deploy, steps=["make"], log=None, note="rm -rf /") is None
    assert objection(read, path="/etc/hosts") is None


def test_a_worker_that_runs_in_its_home_guards_relative_deletion(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    assert objection(command="rm -rf *")
