"""What the three `helikon chaos` commands share: a scenario, a lab, and a report at the end."""

import asyncio
import shlex
import tempfile
from dataclasses import asdict, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import typer
from temporalio.converter import DataConverter

from helikon_chaos.errors import ChaosError
from helikon_chaos.explore import page
from helikon_chaos.explore.explorer import Explorer
from helikon_chaos.explore.incident import Incident
from helikon_chaos.explore.memory import Memory
from helikon_chaos.explore.progress import now_and_then
from helikon_chaos.explore.report import Report
from helikon_chaos.explore.schedule import Schedule
from helikon_chaos.explore.settings import Settings
from helikon_chaos.explore.tape import Tape
from helikon_chaos.explore.terminal import show
from helikon_chaos.lab import Lab
from helikon_chaos.report.folder import ReportFolder
from helikon_chaos.scenario import Scenario, resolve
from helikon_temporal.cli.connection import Connection
from helikon_temporal.cli.failures import FAILED, CommandError
from helikon_temporal.cli.loading import load
from helikon_temporal.cli.replay import read_history
from helikon_temporal.cli.terminal import note, say


class Session:
    def __init__(self, target: str, stack: str, report_to: Path | None) -> None:
        if not isinstance(scenario := load(target), Scenario):
            raise CommandError(f"{target} must be a helikon_chaos.Scenario, not {type(scenario).__name__}")
        self._target, self._scenario, self._stack, self._report_to = target, scenario, stack, report_to
        self._settings = Settings()
        self._memory: Memory | None = Memory(Path.cwd(), target, scenario)
        self._tape: Tape | None = None
        self._steps: set[str] | None = None
        self._reproduced: list[str] = []

    def configure(self, **options: Any) -> None:
        """Those that are None keep their defaults. Durations are in seconds."""
        for name in ("budget", "patience"):
            options[name] = options.get(name) and timedelta(seconds=options[name])
        self._settings = replace(self._settings, **{k: v for k, v in options.items() if v is not None})

    def stage(self, run: str, connection: Connection, *, all_steps: bool) -> None:
        """Take the request and the model's turns from a real run."""
        incident = self._incident(run, connection)
        self._scenario, self._tape = incident.staged(self._scenario), incident.tape
        self._memory = None  # a real conversation is not left on disk
        self.configure(approve=incident.approves)
        given = [f"--{name}={value}" for name, value in asdict(connection).items() if value]
        self._reproduced = [run, *given]
        if incident.nested:
            note("The file holds no steps of nested agents. Give the run's id to have those too.")
        if not all_steps:
            if not incident.retried:
                raise CommandError(
                    f"No step of {incident.run_id!r} was retried. --all-steps explores them all"
                )
            self._steps = incident.retried
            note(f"Retried in {incident.run_id}: {', '.join(sorted(incident.retried))}")

    def run(self, schedule: str | None = None, *, keep: bool = False) -> None:
        parsed = None if schedule is None else Schedule.parse(schedule)
        with Lab(self._stack, ui=keep) as lab:
            report = self._explore(lab, parsed)
            show(str(report))
            if self._report_to:
                folder = ReportFolder(self._report_to.expanduser())
                folder.clear()
                page.add_to(folder, self._target, report)
                say(f"\nReport: {folder.finish()}")
            if keep:
                if report.run_id and lab.stack.ui_url:
                    say(f"\nThe run: {page.link_to_run(lab.stack, report)}")
                lab.linger()
        if report.findings:
            raise typer.Exit(FAILED)

    def _explore(self, lab: Lab, schedule: Schedule | None) -> Report:
        explorer = Explorer(
            lab, self._scenario, self._settings, self._memory, now_and_then(note), self._replay_command()
        )
        try:
            if schedule:
                return asyncio.run(explorer.replay(schedule, tape=self._tape))
            return asyncio.run(explorer.explore(tape=self._tape, steps=self._steps))
        except ChaosError as error:
            note(f"helikon: {error}")  # with its lines kept: it may hold a diff or a worker's traceback
            raise typer.Exit(FAILED) from None

    def _replay_command(self) -> str:
        settings = self._settings
        options = ["--concurrency=1"] * (settings.concurrency == 1) + ["--live-model"] * (
            not settings.replay_model
        )
        options += [f"--patience={settings.patience.total_seconds():g}"] if settings.patience else []
        options += [f"--stack={self._stack}"] * (self._stack != "auto")
        if self._reproduced:
            words = ["reproduce", self._target, *self._reproduced, *options, "--schedule"]
        else:
            words = ["replay", self._target, *options]
        return f"helikon chaos {shlex.join(words)} "

    def _incident(self, run: str, connection: Connection) -> Incident:
        def converter(of_the_connection: DataConverter) -> DataConverter:
            if connection.client:
                return of_the_connection
            with tempfile.TemporaryDirectory() as world:
                own: DataConverter | None = resolve(self._scenario.client, Path(world)).get("data_converter")
            return own or of_the_connection

        async def from_file() -> Incident:
            given, namespace = await connection.decoding()
            return await Incident.of(read_history(file), converter(given), namespace)

        if (file := Path(run).expanduser()).is_file():
            return asyncio.run(from_file())
        if file.suffix == ".json":
            raise CommandError(f"There is no file {run!r}")
        return connection.use(lambda client: Incident.fetch(client, run, converter(client.data_converter)))
