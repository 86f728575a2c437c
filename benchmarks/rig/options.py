"""The command-line options that the suites have in common."""

from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Collection


def suite_parser(description: str | None, *, repeats: bool = True) -> ArgumentParser:
    parser = ArgumentParser(description=description, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("--scale", type=float, default=1, help="multiplies turns and runs: 0.1 to try it out")
    if repeats:
        parser.add_argument("--repeats", type=int, default=5, help="samples behind each median (default: 5)")
    return parser


def add_selection(parser: ArgumentParser, option: str, names: Collection[str]) -> None:
    parser.add_argument(
        option, nargs="+", choices=names, default=list(names), metavar="NAME", help=", ".join(names)
    )


def scaled(count: int, scale: float) -> int:
    return max(1, round(count * scale))
