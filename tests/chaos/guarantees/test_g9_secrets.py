"""G9: secrets that the worker knows are removed before anything is stored."""

import pytest

from helikon_chaos import Kill, after
from helikon_chaos.report.folder import ReportFolder
from helikon_temporal import ModelCallFailed, ModelError, RunConfig, SeedRejected, WorkerPosture, tool
from helikon_temporal.codecs import data_converter
from helikon_temporal.testing import FunctionModel, call
from tests.chaos.shop import results, shop

pytestmark = pytest.mark.chaos

PROVIDER_KEY = "hunter2-provider-7f3a91c0"
DATABASE_PASSWORD = "correct-horse-4d1e88b2"


def leaky_tools(world):
    @tool
    def settings(padding: int = 0) -> str:
        """Show the settings."""
        return f"password {DATABASE_PASSWORD}, key {PROVIDER_KEY} {'. ' * padding}"

    @tool
    async def connect() -> str:
        """Reach the database."""
        raise ConnectionError("no route") from OSError(f"rejected {DATABASE_PASSWORD}")

    @tool
    def migrate() -> str:
        """Change the database."""
        raise PermissionError(f"wrong password {DATABASE_PASSWORD}")

    return [settings, connect, migrate]


def leaky(*, redact=True, ctx_factory=None, **scenario):
    """Its model echoes what the tools said, or with the input "fail" fails with its key in the message."""

    def respond(request):
        if not request.turn:
            return [call("settings"), call("settings", padding=200_000), call("connect"), call("migrate")]
        if request.items[0].text == "fail":
            raise ModelError(f"Incorrect API key: {PROVIDER_KEY}", status=401)
        return " ".join(result.text[:100] for result in results(request))

    posture = WorkerPosture(extra_secrets=[DATABASE_PASSWORD], redact_output=redact)
    return shop(
        model=FunctionModel(respond),
        tools=leaky_tools,
        config=RunConfig(stream=True),
        worker={"posture": posture, "ctx_factory": ctx_factory},
        secrets=[PROVIDER_KEY, DATABASE_PASSWORD],
        **scenario,
    )


@pytest.fixture(autouse=True)
def provider_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", PROVIDER_KEY)


def report_of(outcome, folder):
    """The text of each file of a report, by name."""
    report = ReportFolder(folder)
    report.add_trial("trial_1", outcome, test="secrets", stack="any", rerun="", violates=None)
    report.finish()
    return {file.name: file.read_text() for file in folder.rglob("*") if file.is_file()}


async def test_no_history_failure_stream_log_or_report_holds_a_secret(chaos, tmp_path):
    async with chaos.trial(leaky(), Kill(after("migrate"))) as trial:
        answer = await (await trial.start()).result()
        with pytest.raises(ModelCallFailed, match="Incorrect API key"):
            await (await trial.start(input="fail")).result()

    assert "wrong password" in answer.final_output
    assert trial.outcome.held("G9")
    report = "".join(report_of(trial.outcome, tmp_path).values())
    assert "wrong password" in report
    assert DATABASE_PASSWORD not in report
    assert PROVIDER_KEY not in report


async def test_no_offloaded_payload_holds_a_secret(chaos):
    def stored(world):
        return [file.read_bytes() for file in (world / "store").rglob("*") if file.is_file()]

    def client(world):
        return {"data_converter": data_converter(compress=False, store=world / "store")}

    outcome = await chaos.run(leaky(client=client, observe=stored))

    [payload] = outcome.observed
    assert b"password" in payload
    assert DATABASE_PASSWORD.encode() not in payload
    assert PROVIDER_KEY.encode() not in payload
    assert outcome.held("G9")


async def test_a_rejection_of_the_seed_holds_no_secret(chaos):
    def refuse(seed):
        raise LookupError(f"no tenant table behind {DATABASE_PASSWORD}")

    outcome = await chaos.run(leaky(ctx_factory=refuse))

    assert isinstance(outcome.error, SeedRejected)
    assert outcome.held("G9")


async def test_without_redaction_the_checker_finds_the_leak_and_the_report_does_not_spread_it(
    chaos, tmp_path
):
    outcome = await chaos.run(leaky(redact=False), violates="G9")
    report = report_of(outcome, tmp_path)

    assert "the history of" in str(outcome.checks["G9"])
    assert DATABASE_PASSWORD not in str(outcome)
    assert set(report) == {"index.html", "report.json", "trial.json", "record.jsonl"}
    assert DATABASE_PASSWORD not in "".join(report.values())
