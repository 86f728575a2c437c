"""The record loses nothing that was written before a SIGKILL."""

import signal
import subprocess
import sys

from helikon_chaos.points import Step
from helikon_chaos.record import Record

WRITER = """
import os, pathlib, sys
from helikon_chaos.record import Record
record = Record(pathlib.Path(sys.argv[1]))
for number in range(300):
    record.write("count", sys.argv[2], number=number, padding="x" * 5000)
os.kill(os.getpid(), 9)
"""


def test_killed_writers_that_share_the_file_leave_every_entry_in_order(tmp_path):
    record = Record(tmp_path / "record.jsonl")
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, record.path, name]) for name in "abc"]

    assert [writer.wait() for writer in writers] == [-signal.SIGKILL] * 3
    for name in "abc":
        assert [entry.data["number"] for entry in record.read() if entry.who == name] == list(range(300))


def test_a_line_that_is_still_being_written_is_read_once_it_is_whole(tmp_path):
    step = Step(workflow="run", execution="e", id="turn-0", activity="call_model")
    Record(tmp_path / "whole").write("taken", "worker-1", step)
    line, record = (tmp_path / "whole").read_bytes(), Record(tmp_path / "record")

    record.path.write_bytes(line[:20])
    assert record.read() == []
    record.path.write_bytes(line)
    assert [entry.step for entry in record.read("taken")] == [step]
