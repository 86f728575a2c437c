"""Runs the benchmarks: python -m benchmarks [SUITE [OPTION ...]] ...

With no arguments, every suite. Options belong to the suite before them; `SUITE --help` lists them.

  compare    against a bare workflow and three other libraries
  scale      very long runs, very many runs, takeover and streaming
  features   each feature at its usual size and at ten times that
  recovery   from a killed worker to the restarted tool
  explorer   the chaos explorer
  posture    redaction and guards
  chart      draws the figures of `compare` for the docs (only when named)
"""

import subprocess
import sys

SUITES = ("compare", "scale", "features", "recovery", "explorer", "posture")


def split_by_suite(arguments: list[str]) -> list[list[str]]:
    commands: list[list[str]] = []
    for argument in arguments:
        if argument in (*SUITES, "chart"):
            commands.append([argument])
        elif commands:
            commands[-1].append(argument)
        elif argument in ("-h", "--help"):
            print(__doc__)
            sys.exit()
        else:
            sys.exit(f"{argument!r} is not a suite.\n\n{__doc__}")
    return commands


def main() -> None:
    failed = []
    for suite, *options in split_by_suite(sys.argv[1:] or list(SUITES)):
        print(f"\n# {suite}", flush=True)
        # A process each, so that no suite measures what another left behind.
        if subprocess.run([sys.executable, "-m", f"benchmarks.{suite}", *options]).returncode:
            failed.append(suite)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
