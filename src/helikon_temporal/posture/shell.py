"""Reads a shell script into a footprint. Nothing is run, and every branch counts as taken."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby

from tree_sitter import Node

from helikon_temporal.posture import paths
from helikon_temporal.posture.commands import Change, Command, Options, Runs
from helikon_temporal.posture.footprint import Footprint, Unreadable
from helikon_temporal.posture.printed import printed_by
from helikon_temporal.posture.programs import effects_of
from helikon_temporal.posture.syntax import parse
from helikon_temporal.posture.words import LINE_BREAK, Words, text_of

DEEPEST_NESTING = 16

_DEEPEST_SYNTAX = 100
_MOST_LINES_READ = 32
_BACKQUOTED = re.compile(r"(?<!\\)`([^`]*)`")
_SUBSHELLS = {"subshell", "command_substitution", "process_substitution"}
_REDIRECTS = {"file_redirect", "heredoc_redirect"}


class Shell:
    """Follows `cd` and assignments, so that `cd /etc && rm hosts` is seen for what it is."""

    def __init__(self, footprint: Footprint, directory: str) -> None:
        self._footprint = footprint
        self._directory = directory
        self._words = Words(footprint, self._visit, {"HOME": [paths.home()]})
        self._enter(directory)
        self._functions: dict[str, tuple[Node, bytes]] = {}
        self._nesting = -1
        self._depth = 0

    def read(self, script: str) -> None:
        """Raises `Unreadable`."""
        with self._subshell():
            self._script(script)

    def _script(self, script: str) -> None:
        self._tree(*parse(script, self._footprint.parsing_deadline()))

    def _tree(self, root: Node, source: bytes) -> None:
        outer, self._words.source = self._words.source, source
        self._visit(root)
        self._words.source = outer

    @contextmanager
    def _subshell(self) -> Iterator[None]:
        if self._nesting == DEEPEST_NESTING:
            raise Unreadable(f"The command is nested deeper than the limit of {DEEPEST_NESTING} levels.")
        directory = self._directory
        self._nesting += 1
        yield
        self._nesting -= 1
        self._enter(directory)

    def _enter(self, directory: str) -> None:
        self._words.variables["OLDPWD"] = [self._directory]
        self._directory = directory
        self._words.variables["PWD"] = [directory if directory.startswith("/") else "."]

    def _visit(self, node: Node, stdin: str | None = None, redirects: Sequence[Node] = ()) -> str | None:
        """Returns what the node prints, when that is plain to see."""
        self._footprint.spend()
        self._depth += 1
        if self._depth > _DEEPEST_SYNTAX:
            raise Unreadable("The command is nested too deeply to check.")
        output = None
        match node.type:
            case "command":
                output = self._command(node, stdin, redirects)
            case "redirected_statement":
                output = self._redirected(node, stdin, redirects)
            case "pipeline" | "list":
                output = self._sequence(node, stdin, redirects)
            case _:
                stdin, _ = self._redirect(redirects, stdin)
                output = self._other(node, stdin)
        self._depth -= 1
        return output

    def _other(self, node: Node, stdin: str | None) -> str | None:
        if node.type in _SUBSHELLS:
            with self._subshell():
                outputs = [self._visit(child, stdin) for child in node.named_children]
            return outputs[0] if len(outputs) == 1 else None
        if node.type in _REDIRECTS:
            self._redirect([node], stdin)
        elif node.type == "variable_assignment":
            self._assign(node, "name")
        elif node.type == "for_statement":
            self._assign(node, "variable")
            self._visit(node.named_children[-1])
        else:
            for child in node.named_children:
                self._visit(child, stdin)
            if node.type == "function_definition":
                self._functions[text_of(node.named_children[0])] = node.named_children[1], self._words.source
        return None

    def _assign(self, node: Node, name_field: str) -> None:
        self._footprint.sets_variables = True
        values = [word for value in node.children_by_field_name("value") for word in self._words.of(value)]
        for name in node.children_by_field_name(name_field):
            self._words.variables[text_of(name)] = values or [""]

    def _sequence(self, node: Node, stdin: str | None, redirects: Sequence[Node]) -> str | None:
        # The grammar nests `a && b && c` to the left, and hangs c's redirections on the whole.
        kind, parts = node.type, list[Node]()
        while node.type == kind:
            node, *later = node.named_children
            parts += reversed(later)
        output = stdin
        for index, part in reversed(list(enumerate([*parts, node]))):
            output = self._visit(part, output if kind == "pipeline" else stdin, () if index else redirects)
        return output

    def _redirected(self, node: Node, stdin: str | None, outer: Sequence[Node]) -> str | None:
        redirects = [child for child in node.named_children if child.type in _REDIRECTS]
        if (body := node.child_by_field_name("body")) is None:
            self._redirect([*redirects, *outer], stdin)
            return None
        output = self._visit(body, stdin, [*redirects, *outer])
        # What follows `<<EOF` on its line hangs under the here-document.
        for heredoc in (redirect for redirect in redirects if redirect.type == "heredoc_redirect"):
            pipelines = [child for child in heredoc.named_children if child.type == "pipeline"]
            for rest in (*pipelines, *heredoc.children_by_field_name("right")):
                self._visit(rest, output)
        return output

    def _redirect(self, redirects: Sequence[Node], stdin: str | None) -> tuple[str | None, list[str]]:
        """Notes the files. Returns the command's input, and its arguments that follow a redirection."""
        arguments: list[str] = []
        for redirect in redirects:
            if any(child.type == "<&" for child in redirect.children):  # How `parse` spells `<<<`.
                text, *rest = redirect.children_by_field_name("destination") or [redirect.children[0]]
                stdin = " ".join(self._words.of(text))
                arguments += self._words.of_all(rest)
            elif redirect.type == "file_redirect":
                arguments += self._redirect_file(redirect)
            else:
                _, more = self._redirect(redirect.children_by_field_name("redirect"), None)
                arguments += self._words.of_all(redirect.children_by_field_name("argument")) + more
                stdin = self._heredoc(redirect)
        return stdin, arguments

    def _heredoc(self, redirect: Node) -> str:
        """The body is text. Unless the delimiter is quoted, commands substituted into it do run."""
        parts = {child.type: child for child in redirect.named_children}
        if (body := parts.get("heredoc_body")) is None:
            return ""
        if not re.search(r"""['"\\]""", text_of(parts["heredoc_start"])):
            self._visit(body)
            for script in filter(None, _BACKQUOTED.findall(text_of(body))):
                self.read(script)
        return text_of(body)

    def _redirect_file(self, redirect: Node) -> list[str]:
        operator = next(child.type for child in redirect.children if not child.is_named)
        destinations = redirect.children_by_field_name("destination")
        if operator.endswith("-"):
            return self._words.of_all(destinations)
        for target in self._words.of_all(destinations[:1]):
            path = self._footprint.locate(target, self._directory)
            if not paths.is_stream(path) and not (operator.endswith("&") and target.strip("-").isdigit()):
                self._footprint.paths.append(path)
                if ">" in operator:
                    self._footprint.changes.append(Change(path))
        return self._words.of_all(destinations[1:])

    def _command(self, node: Node, stdin: str | None, outer: Sequence[Node]) -> str | None:
        word_nodes, redirects = [], []
        for child in node.named_children:
            if child.type in _REDIRECTS:
                redirects.append(child)
            elif child.type in ("variable_assignment", "subshell"):
                self._visit(child)
            elif child.type != "comment":
                word_nodes.append(child)
        words = self._words.of_all(word_nodes)
        stdin, more = self._redirect([*redirects, *outer], stdin)
        lines = groupby([*words, *more], LINE_BREAK.__eq__)
        outputs = [self._run(list(line), stdin) for is_break, line in lines if not is_break]
        return outputs[-1] if outputs else None

    def _run(self, words: Sequence[str], stdin: str | None) -> str | None:
        # The grammar takes the brace of `time { ...; }` for a word.
        words = words[1:] if words and words[0] in ("{", "}", "!") else words
        if not words:
            return None
        # Path rules will read each word as a path from here.
        size = sum(map(len, words)) + len(words) * len(self._directory) + len(stdin or "") // 16
        self._footprint.spend(len(words) + size // 32)
        command = Command(tuple(words), self._directory, stdin)
        self._footprint.commands.append(command)
        for effect in effects_of(command):
            if isinstance(effect, Runs):
                self._start(effect, command)
            elif effect.path != "-":
                path = self._footprint.locate(effect.path, self._directory)
                self._footprint.changes.append(Change(path, effect.wipes))
        if words[0] in self._functions:
            self._call(words[0], command.arguments)
        return self._builtin(command)

    def _call(self, name: str, arguments: Sequence[str]) -> None:
        # Taken out meanwhile, so that recursion ends.
        function, outer = self._functions.pop(name), self._words.variables.get("@", [])
        self._set_parameters(arguments)
        self._tree(*function)
        self._set_parameters(outer)
        self._functions[name] = function

    def _set_parameters(self, arguments: Sequence[str]) -> None:
        self._footprint.spend(len(arguments))
        self._words.variables["@"] = self._words.variables["*"] = list(arguments) or [paths.UNKNOWN]
        for index, digit in enumerate("123456789"):
            self._words.variables[digit] = list(arguments[index : index + 1]) or [paths.UNKNOWN]

    def _start(self, runs: Runs, parent: Command) -> None:
        with self._subshell():
            self._enter(self._footprint.locate(runs.directory, self._directory))
            if isinstance(runs.command, str):
                self._script(runs.command)
            else:
                self._run(runs.command, parent.stdin)
            directory = self._directory
        if parent.program in ("eval", "builtin", "command"):
            self._enter(directory)

    def _builtin(self, command: Command) -> str | None:
        match command.program:
            case "cd" | "pushd":
                target = next(iter(Options(command.arguments).operands), paths.home())
                previous = self._words.variables["OLDPWD"][0]
                self._enter(previous if target == "-" else self._footprint.locate(target, self._directory))
            case "popd":
                self._enter(self._words.variables["OLDPWD"][0])
            case "pwd":
                return self._words.variables["PWD"][0]
            case "shift":
                self._set_parameters(self._words.variables.get("@", [])[1:])
            case "read":
                names = Options(command.arguments, "-d -n -p -t -u").operands
                lines = (command.stdin or "").splitlines()
                if len(names) != 1 or not 0 < len(lines) <= _MOST_LINES_READ:
                    lines = [paths.UNKNOWN]
                self._words.variables |= dict.fromkeys(names, lines)
        return printed_by(command)
