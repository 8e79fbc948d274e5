"""Says what is wrong with a file that is not YAML, and how to mend it."""

import re

import yaml

from runner.errors import SetupError

MAX_DEPTH = 50
TOO_DEEP = f"nested deeper than {MAX_DEPTH} levels. Flatten it."


def syntax_error(error: yaml.YAMLError, text: str, label: str) -> SetupError:
    """The parser's own message quotes the line, which may hold a key, so it is not passed on."""
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        found = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = text.count("\n", 0, found.start() if found else 0) + 1
        return SetupError(f"{label}:{line}: holds a control character. Remove it.")
    problem, lines = error.problem or "", text.split("\n")
    index = error.problem_mark.line
    if "nesting depth" in problem:  # the parser reads ahead, and may meet its own limit first
        return SetupError(f"{label}:{index + 1}: {TOO_DEEP}")
    ran_off = index >= len(lines) - 1 or "expected ':'" in problem or "expected ','" in problem
    source = lines[min(index, len(lines) - 1)]
    if re.match(r"[ -]*\t", source) or source[error.problem_mark.column :].startswith("\t"):
        return SetupError(f"{label}:{index + 1}: a tab cannot indent YAML. Use spaces.")
    if ran_off and error.context_mark and "block" not in (error.context or ""):
        index = error.context_mark.line  # where the quote or bracket was opened
        source = lines[min(index, len(lines) - 1)]
    return SetupError(f"{label}:{index + 1}: not valid YAML: {problem}. {_remedy(error, source)}")


def _remedy(error: yaml.MarkedYAMLError, source: str) -> str:
    problem, context = error.problem or "", error.context or ""
    if re.search("escape|hexa?decimal", problem):
        return "Put text that has backslashes in 'single quotes'."
    if "flow" in context and "${{" in source:
        return "Inside [ ] or { }, put text that has ${{ name }} in quotes."
    if "flow" in context or "quoted" in context:
        return "Close each quote and bracket, and put text that has , [ ] { } in quotes."
    if "mapping values" in problem:
        return 'Put text that has ": " in quotes, and line this key up with its neighbours.'
    return "Check the indentation, and put text that starts with punctuation in quotes."
