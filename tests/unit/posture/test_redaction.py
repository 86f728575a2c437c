"""Secrets go, in every spelling; everything else stays, byte for byte."""

import base64
import html
import json
import os
from functools import reduce
from pathlib import Path
from urllib.parse import quote_plus

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from helikon_temporal.posture import REDACTED, Redactor, WorkerPosture

KNOWN = "k9/\"é\\ <'+Zq7x&w"
PEM_LINE = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"

SHORTHAND = {"⏎": "\n", "→": "\t", "␛": "\x1b", "§": "Zq7mK2vX9pLw4Rt8", "PEM": PEM_LINE}

ESCAPINGS = {
    "plain": str,
    "json": lambda text: json.dumps({"out": text}, ensure_ascii=False),
    "json twice": lambda text: json.dumps(json.dumps([text], ensure_ascii=False), ensure_ascii=False),
    "log line": lambda text: f"INFO got {json.dumps(text, ensure_ascii=False)}",
    "repr": repr,
    "crlf": lambda text: text.replace("\n", "\r\n"),
}

seeded = settings(derandomize=True, deadline=None, max_examples=500, database=None)


def table(name):
    """One text a line, in shorthand. A secret is between « and »."""
    lines = (Path(__file__).parent / "tables" / name).read_text(encoding="utf-8").splitlines()
    return [reduce(lambda text, pair: text.replace(*pair), SHORTHAND.items(), line) for line in lines]


def redactor(*extra_secrets, **environment):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "environ", environment)
        return Redactor(WorkerPosture(extra_secrets=extra_secrets))


redact = redactor(KNOWN, "20240229")


@pytest.mark.parametrize("escape", ESCAPINGS.values(), ids=ESCAPINGS)
@pytest.mark.parametrize("marked", table("secrets.txt"))
def test_a_secret_is_found_by_its_key_or_shape_and_only_it_goes(marked, escape):
    parts = escape(marked).replace("»", "«").split("«")
    expected = REDACTED.join(parts[::2])
    assert redact("".join(parts)) == expected
    assert redact(expected) == expected


@pytest.mark.parametrize("escape", ESCAPINGS.values(), ids=ESCAPINGS)
@pytest.mark.parametrize("text", table("ordinary_output.txt"))
def test_ordinary_data_is_left_alone(text, escape):
    assert redact(escape(text)) == escape(text)


@pytest.mark.parametrize(
    "spell",
    [*ESCAPINGS.values(), json.dumps, quote_plus, html.escape, lambda text: repr(json.dumps(text).encode())],
)
def test_a_known_secret_goes_in_any_spelling(spell):
    assert "Zq7x" not in redact(spell(f"a {KNOWN} b"))


def test_a_known_secret_goes_when_grep_has_coloured_a_part_of_it():
    assert redactor("plum-47-tree")("a plum-\x1b[31m47\x1b[m-tree b") == f"a {REDACTED} b"


def test_a_saved_csv_file_loses_its_secret_column_inside_json_too():
    text = json.dumps(
        {"a": 1, "out": "\ufeffUser,Secret access key\r\nZoë,a1b2c3d4\r\nbo,a1b2c3d4", "b": "c"}
    )
    assert redact(text) == text.replace("a1b2c3d4", REDACTED)


def test_secrets_are_still_found_among_many_page_cursors():
    rows = [{"page_token": "a1b2c3d4", "has_password": "x", "it_has_password": "hunter2"}] * 100
    assert redact(json.dumps(rows)) == json.dumps(rows).replace("hunter2", REDACTED)


@pytest.mark.parametrize("user", ["", "a:", "ab:", "abc:"])
def test_a_known_secret_goes_from_base64(user):
    assert len(redact(base64.b64encode(f"{user}{KNOWN}".encode()).decode()).replace(REDACTED, "")) <= 10


@pytest.mark.parametrize(
    "name",
    [
        "OPENAI_API_KEY",
        "PGPASSWORD",
        "hf_token",
        "SYNC_TOKEN",
        "MY_SECRET",
        "STRIPE_KEY",
        "TOKEN_FOR_CI",
        "DB_PWD",
    ],
)
def test_secret_named_variables_are_known(name):
    assert redactor(**{name: "plum-47-tree\n"})("saw plum-47-tree.") == f"saw {REDACTED}."


def test_a_password_inside_any_variable_is_known():
    assert redactor(DATABASE_URL="postgres://app:pl%40um47@db/app")("bad pl@um47") == f"bad {REDACTED}"


def test_one_line_of_a_known_key_goes():
    assert redactor(SIGNING_KEY=f"{PEM_LINE}\n{PEM_LINE[::-1]}")(f"3: {PEM_LINE}") == f"3: {REDACTED}"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("USE_TOKEN", "1"),
        ("API_KEY", "true"),
        ("API_KEY", ""),
        ("POSTGRES_PASSWORD", "postgres"),
        ("PWD", "/srv/App1"),
        ("SSH_AUTH_SOCK", "/tmp/agent.123"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/keys/sa1.json"),
        ("MAX_TOKENS", "10000000"),
        ("TOKEN_URL", "id.example.invalid/v2"),
        ("GIT_AUTHOR_NAME", "alice-1234"),
    ],
)
def test_short_common_and_descriptive_variables_are_not_secrets(name, value):
    assert redactor(**{name: value})(f"a {value} b") == f"a {value} b"


def test_extra_secrets_go_however_short_but_blank_ones_are_ignored():
    short = redactor("RED", "abc", "abcdef", "", " ")
    assert short(short("RED, abcdef abc")) == f"{REDACTED}, {REDACTED} {REDACTED}"


def test_a_secret_number_becomes_a_string_in_json():
    text = '{"password": 12345678,\n "n": [1, -20240229.5]}'
    assert redact(text) == f'{{"password": "{REDACTED}",\n "n": [1, "{REDACTED}"]}}'


def test_an_exception_keeps_its_causes_and_loses_its_secrets():
    error = ExceptionGroup("all failed", [ValueError(KNOWN)])
    error.__cause__ = KeyError(KNOWN)
    error.add_note("password=Zq7x")
    report = redact.exception(error)
    assert "Zq7x" not in report
    assert all(part in report for part in ("KeyError", "ValueError", "all failed"))


def test_redaction_can_be_turned_off():
    text = f"password=hunter2 {KNOWN}"
    assert Redactor(WorkerPosture(redact_output=False, extra_secrets=[KNOWN]))(text) == text


FRAGMENTS = [
    *"=:,;\"'\\{}[](|<>&@",
    *["password", "TOKEN", "api_key", "Authorization", "Cookie", "value", "\\n", "://"],
    *["Bearer ", " ", ": ", "\n", "abc123", "word", "é", "\ud800", "😀", "20240229", KNOWN, REDACTED],
    *["\t", "\x1b[0m", "aB1cD2eF3gH4", "id,password\n", "|api_key|\n|---|\n"],
]
texts = st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join)
documents = st.recursive(
    texts | st.integers() | st.just(20240229) | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)


@seeded
@given(texts)
@example("password: TOKENpassword: ]a://u:=Authorization")
def test_redacting_twice_changes_nothing_more(text):
    assert redact(redact(text)) == redact(text)


@seeded
@given(texts, texts)
def test_a_known_secret_goes_whatever_surrounds_it(before, after):
    assert "Zq7x" not in redact(before + KNOWN + after)


@seeded
@given(documents, st.booleans(), st.sampled_from([None, 1]))
def test_json_stays_json(document, ensure_ascii, indent):
    redacted = redact(json.dumps([document], ensure_ascii=ensure_ascii, indent=indent))
    assert "Zq7x" not in str(json.loads(redacted))
