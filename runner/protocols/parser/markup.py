"""Calls in the markup of chat templates: a head that names the tool, then its arguments."""

import re
from typing import Any

from runner.protocols.parser.lenient_json import SPACE, Reader, skip
from runner.protocols.parser.values import Malformed, Unfinished, Untyped, build_object

NAME = r"([\w.:-]{1,128}+)"
PREFIX = r"(?:[|｜]DSML[|｜]|\w{1,20}+:)?"
TOOL = "[|｜]tool[▁_]"
# Each alternative has one group: the tool's name.
HEAD = "|".join(
    (
        rf"""<{PREFIX}(?:function|invoke|tool|tool_call)(?:=| name=)["']?{NAME}["']?\s*+>?""",
        rf"<{TOOL}call[▁_]begin[|｜]>\s*+(?:function<{TOOL}sep[|｜]>)?{NAME}",  # DeepSeek, Kimi
        rf"\[TOOL_CALLS\]\s*+{NAME}(?:\[CALL_ID\]\w*+)?",  # Mistral
        rf"<tool_call>\s*+{NAME}(?=\s*+(?:[{{(]|<arg_key>|</tool_call>))",  # GLM
        rf"<tool_(?:call|use)>\s*+<(?:tool_)?name>{NAME}</(?:tool_)?name>",
        rf"<function>{NAME}</function>",
        rf"(?:<\|tool_call>|<start_function_call>)call:{NAME}",  # Gemma
        rf"(?:<\|channel\|>\w++ |<\|start\|>assistant )to=(?!assistant){NAME}",  # harmony
        rf"to=functions\.{NAME}",
    )
)
WRAPPER_NAME = r"(?:tool_?calls?|function_?calls?|tool_use)"
WRAPPER = (
    rf"(?i:<{PREFIX}{WRAPPER_NAME}>|\[TOOL_CALLS\]|\[TOOL_REQUEST\]|```tool_(?:calls?|code))"
    rf"|<\|(?:python_tag|tool_calls?(?:_start)?|START_ACTION)\|>|<{TOOL}call[▁_]begin[|｜]>"
    rf"|<{TOOL}calls[▁_](?:section_)?begin[|｜]>|functools(?=\[)|<function=|<invoke\b"
)
# ReAct: "Action: name", with the arguments on the same line or behind a label on the next.
ACTION_LINE = r"(?i:(?:action|tool)[ ]?\d{0,3}+\**+[:：][ *`\"]*+)" + NAME + r"[`*\"]*+"
INPUT_LABEL = re.compile(
    r"(?i)\s*+\**+(?:(?:action|tool)[ _])?(?:input|args|arguments|parameters)"
    r" ?\d{0,3}+\**+[:：]\**+"
)
PADDING = re.compile(
    rf"(?:\s++|\[ARGS\]|<{TOOL}(?:sep|call_argument_begin)[|｜]>|```|json\b|commentary\b"
    r"|<\|(?:channel|constrain|message)\|>|<(?:arguments|parameters|args)>)*+"
)
PARAMETER = (
    rf"""<{PREFIX}param(?:eter)?(?:=| name=)["']?([^\s"'<>]{{1,128}}+)[^<>]{{0,80}}+>"""
    r"|<arg_key>([^<]{1,128}+)</arg_key>\s*+<arg_value>"
)
END = (
    rf"</{PREFIX}(?:function|invoke|tool|tool_call|tool_use|arguments|parameters|args)>"
    rf"|<{TOOL}call[▁_]end[|｜]>"
)
PARAMETER_START = re.compile(PARAMETER)
CALL_END = re.compile(END)
# A closing tag counts only where the markup goes on, so a value may mention one.
PARAMETER_END = re.compile(
    rf"</{PREFIX}(?:param(?:eter)?|arg_value)>(?=\s*+(?:{PARAMETER}|{END}|\Z))"
)
EDGE_NEWLINES = re.compile(r"\A\r?\n|\r?\n\Z")
CDATA = re.compile(r"<!\[CDATA\[(.*)\]\]>", re.S)


def read_arguments(reader: Reader) -> Any:
    """The arguments that follow a head, as JSON, Python keywords or XML parameters."""
    text = reader.text
    reader.position = skip(PADDING, text, reader.position)
    if text.startswith(("{", '"'), reader.position):
        return reader.value()
    if text.startswith("(", reader.position):
        return read_keywords(reader)
    pairs = []
    while not (end := CALL_END.match(text, reader.position)):
        pairs.append(_read_parameter(reader))
    reader.position = end.end()
    return build_object(pairs)


def read_keywords(reader: Reader) -> Any:
    """`(key=value, ...)` or `({...})`."""
    reader.take("(")
    if reader.peek() != "{":
        return reader.members(")", "=:")
    args = reader.value()
    if not reader.take(")"):
        raise Malformed(reader.position, "Give the arguments as one JSON object.")
    return args


def _read_parameter(reader: Reader) -> tuple[str, Untyped]:
    text = reader.text
    if not (start := PARAMETER_START.match(text, reader.position)):
        if reader.position == len(text):
            raise Unfinished(text)
        raise Malformed(reader.position, "Give the arguments as one JSON object.")
    if not (end := PARAMETER_END.search(text, start.end())):
        raise Unfinished(text)
    reader.position = skip(SPACE, text, end.end())
    value = EDGE_NEWLINES.sub("", text[start.end() : end.start()])
    if cdata := CDATA.fullmatch(value):
        value = cdata[1]
    elif PARAMETER_START.search(value):
        raise Malformed(reader.position, "Close each parameter before the next one.")
    return (start[1] or start[2]).strip(), Untyped(value)
