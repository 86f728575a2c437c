"""The pytest plugin. Every pytest run loads it, so it imports the harness only when a test asks for it."""

from __future__ import annotations

import inspect
import random
from collections.abc import Generator, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from helikon_chaos.fixture import Chaos
    from helikon_chaos.lab import Lab
    from helikon_chaos.report.folder import ReportFolder

_EXTRA = ("cloudpickle", "jinja2", "psutil", "pytest_asyncio", "testcontainers", "toxiproxy")
_STACK = "chaos stack"


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("chaos", "helikon-temporal's chaos harness").addoption
    add(
        "--chaos-stack",
        default="auto",
        help="auto, docker, local, or HOST:PORT[/NAMESPACE] of a running server",
    )
    add("--chaos-report", metavar="DIR", type=Path, help="write JSON, histories, logs and an HTML page there")
    add("--chaos-gate", action="store_true", help="add the long tests; a skip or an unknown is a failure")
    add("--chaos-seed", metavar="N", type=int, help="the seed of whatever is random (default: a new one)")
    add("--chaos-soak", metavar="LENGTH", help="how long a soak is: runs (1000) or minutes (30m)")
    add("--chaos-ui", action="store_true", help="serve Temporal's web UI beside the server")
    add("--chaos-replay", metavar="SCHEDULE", help="make `chaos.explore` run just this schedule")
    add("--chaos-keep", action="store_true", help="keep the server and its UI up afterwards, until Ctrl-C")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "chaos: runs real workers against a real Temporal server, under faults"
    )
    config.addinivalue_line("markers", "chaos_gate: a long chaos test, which runs only with --chaos-gate")
    if not hasattr(config, "workerinput"):  # under xdist, only the controller sums up
        config.pluginmanager.register(_Summary(config))


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makeitem(collector: pytest.Collector, name: str, obj: object) -> None:
    """Async chaos tests run whatever pytest-asyncio's mode is."""
    is_ours = inspect.isfunction(obj) and inspect.iscoroutinefunction(obj) and name.startswith("test")
    if is_ours and "chaos" in inspect.signature(obj).parameters:  # type: ignore[arg-type]
        marks = [*getattr(obj, "pytestmark", ()), *collector.iter_markers()]
        marked = {mark.name for mark in marks}
        if "chaos" in marked and not marked & {"asyncio", "anyio"} and find_spec("pytest_asyncio"):
            pytest.mark.asyncio(obj)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not config.getoption("chaos_gate") and (
        long := {i for i in items if i.get_closest_marker("chaos_gate")}
    ):
        items[:] = [item for item in items if item not in long]
        config.hook.pytest_deselected(items=list(long))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if report.skipped and item.config.getoption("chaos_gate") and item.get_closest_marker("chaos"):
        report.longrepr = f"The gate accepts no skip. {_reason(report)}"
        report.outcome = "failed"
        vars(report).pop("wasxfail", None)


@pytest.fixture(scope="session")
def chaos_lab(pytestconfig: pytest.Config) -> Iterator[Lab]:
    """The Temporal server and the process nursery that this session's chaos tests share."""
    _require_extra()
    from helikon_chaos.errors import StackUnavailable
    from helikon_chaos.lab import Lab

    keep = pytestconfig.getoption("chaos_keep")
    lab = Lab(pytestconfig.getoption("chaos_stack"), ui=keep or pytestconfig.getoption("chaos_ui"))
    try:
        lab.__enter__()
    except StackUnavailable as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    yield lab
    if keep:  # after pytest's summary, and beyond any test's timeout
        pytestconfig.add_cleanup(lab.__exit__)
        pytestconfig.add_cleanup(lab.linger)
    else:
        lab.__exit__()


@pytest.fixture
def chaos(chaos_lab: Lab, request: pytest.FixtureRequest) -> Chaos:
    """Runs scenarios under faults and checks the guarantees: `await chaos.run(scenario, *faults)`."""
    from helikon_chaos.fixture import Chaos

    request.node.user_properties.append((_STACK, chaos_lab.stack.description))
    if (seed := request.config.getoption("chaos_seed")) is None:
        seed = random.SystemRandom().randrange(1_000_000)
    return Chaos(chaos_lab, request, _report_folder(request.config), seed)


class _Summary:
    def __init__(self, config: pytest.Config) -> None:
        self._report = _report_folder(config)
        self._stacks: set[str] = set()
        self._troubled: list[dict[str, str]] = []
        self._page: Path | None = None

    def pytest_sessionstart(self) -> None:
        if self._report:
            self._report.clear()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        stacks = {str(value) for name, value in report.user_properties if name == _STACK}
        self._stacks |= stacks
        if stacks and not report.passed:
            # A failure's text stays in the terminal: it may quote a secret, and reports get passed around.
            reason = _reason(report) if report.skipped else ""
            self._troubled.append({"test": report.nodeid, "outcome": report.outcome, "reason": reason})

    def pytest_sessionfinish(self) -> None:
        if self._report:
            self._page = self._report.finish(tests=self._troubled)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not self._stacks:
            return
        terminalreporter.section("chaos")
        terminalreporter.line(f"stack: {', '.join(sorted(self._stacks))}")
        skips = [test["reason"] for test in self._troubled if test["outcome"] == "skipped"]
        for reason in dict.fromkeys(skips):
            terminalreporter.line(f"{skips.count(reason)} skipped. {reason}", yellow=True, bold=True)
        if self._page:
            terminalreporter.line(f"report: {self._page}")


def _report_folder(config: pytest.Config) -> ReportFolder | None:
    if not (path := config.getoption("chaos_report")):
        return None
    _require_extra()
    from helikon_chaos.report.folder import ReportFolder

    return ReportFolder(config.invocation_params.dir / path.expanduser())


def _require_extra() -> None:
    if not all(map(find_spec, _EXTRA)):
        raise pytest.UsageError("The chaos harness needs its extra: pip install 'helikon-temporal[chaos]'")


def _reason(report: pytest.TestReport) -> str:
    text = report.longrepr[2] if isinstance(report.longrepr, tuple) else getattr(report, "wasxfail", "")
    return text.removeprefix("Skipped: ")
