"""Makes a call of a fenced program, alone or together with the action that names its tool."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from runner.protocols.parser import errors, fences, prose
from runner.protocols.parser.arguments import decode, resolve
from runner.protocols.parser.call_shapes import Draft, find_tool
from runner.protocols.parser.errors import SeveralCalls, UnusableReply
from runner.protocols.parser.fences import Block
from runner.protocols.parser.scanner import Attempt, Scanner
from runner.protocols.parser.values import Schema, build_object, properties


def program_call(scanner: Scanner, schemas: Mapping[str, Schema]) -> tuple[list[Draft], str] | None:
    """The call that a reply's blocks make, and the prose before it. None if they make none."""
    text, languages = scanner.visible, scanner.languages
    if not scanner.blocks:
        return None
    actions = [attempt for attempt in scanner.attempts if _is_action(attempt, scanner)]
    lacking = actions[0] if actions and _lacks_code(actions[0], schemas, languages) else None
    blocks = _programs(scanner, lacking)
    if not blocks:
        if not scanner.attempts and any(block.start == block.end for block in scanner.blocks):
            labels = " or ".join(f"```{language}" for language in languages)
            is_quoted = any(block.language for block in scanner.blocks)
            raise UnusableReply(
                errors.ONLY_QUOTED if is_quoted else errors.UNLABELLED.format(labels)
            )
        return None
    block = blocks[0]
    if actions and not lacking and prose.invents_result(text[actions[0].end : block.start]):
        return None
    start = min(block.start, lacking.start) if lacking else block.start
    end = max(block.end, lacking.end) if lacking else block.end
    # Whatever follows an invented result rests on something that never happened.
    result = prose.RESULT.search(text[end:])
    limit = end + result.start() if result else len(text)
    if not block.closed:
        raise UnusableReply(errors.CUT_OFF if scanner.cut_off else errors.UNCLOSED)
    previous = block
    for other in (other for other in blocks[1:] if other.start <= limit):
        if not (joined := fences.combine(block, other, text[previous.end : other.start])):
            if not other.closed:
                raise UnusableReply(errors.CUT_OFF if scanner.cut_off else errors.UNCLOSED)
            raise SeveralCalls(*resolve(_draft(block, lacking, scanner, schemas), schemas))
        block, previous = joined, other
    may_be_draft = scanner.cut_off and not scanner.had_reasoning and len(blocks) == 1
    if may_be_draft and prose.may_be_reasoning(text[:start], text[end:]):
        raise UnusableReply(errors.CUT_OFF)
    draft = _draft(block, lacking, scanner, schemas)
    for action in (each for each in actions if each is not lacking and each.start <= limit):
        if action.fault and action.start < start:
            return None  # the block may be the content of that broken call
        if _repeats(action, draft, schemas):
            draft = _draft(block, action, scanner, schemas)
        else:
            first = action.drafts[0] if action.start < start else draft
            raise SeveralCalls(*resolve(first, schemas))
    return [draft], prose.as_thought(text[:start])


def require_code(
    drafts: Iterable[Draft], schemas: Mapping[str, Schema], languages: Mapping[str, str]
) -> None:
    """For calls that come with no block: a stand-in is refused, and a fence in a string removed."""
    for draft in drafts:
        tool = find_tool(draft.name, languages.values())
        if not tool or not isinstance(draft.args, dict) or draft.is_template:
            continue
        code = draft.args.get(parameter := _code_parameter(schemas[tool]))
        if isinstance(code, str) and fences.is_stand_in(code):
            raise UnusableReply(f'Your call has no code. Put the code itself in "{parameter}".')
        if isinstance(code, str) and (bare := fences.unfenced(code, languages)) != code:
            draft.args[parameter] = bare
            draft.repairs.append("code fence")


def _programs(scanner: Scanner, lacking: Attempt | None) -> list[Block]:
    """The blocks that are offered to be run."""
    text = scanner.visible
    named = lacking and find_tool(lacking.drafts[0].name, scanner.languages.values())
    blocks = [block for block in scanner.blocks if block.language]
    if named and not blocks:
        language = next(key for key, tool in scanner.languages.items() if tool == named)
        blocks = [
            replace(block, language=language)
            for block in scanner.blocks
            if not any(block.start < each.start < block.end for each in scanner.attempts)
        ][:1]
    return [
        block
        for block in blocks
        if (block.code or not block.closed)
        and not prose.is_quoted_code(text[: block.start], text[block.end :])
    ]


def _is_action(attempt: Attempt, scanner: Scanner) -> bool:
    """Whether an attempt is more than data, or the format copied out."""
    return bool(attempt.fault) or any(
        find_tool(draft.name, scanner.languages.values())
        or not (draft.doubtful or draft.is_template)
        for draft in attempt.drafts
    )


def _lacks_code(
    attempt: Attempt, schemas: Mapping[str, Schema], languages: Mapping[str, str]
) -> bool:
    if len(attempt.drafts) != 1:
        return False
    draft = attempt.drafts[0]
    tool = find_tool(draft.name, languages.values())
    return bool(tool and fences.is_stand_in(_given_code(draft, schemas[tool])))


def _repeats(action: Attempt, draft: Draft, schemas: Mapping[str, Schema]) -> bool:
    """Whether an action is the block's own call, written out again."""
    if len(action.drafts) != 1 or find_tool(action.drafts[0].name, schemas) != draft.name:
        return False
    given, own = (_given_code(each, schemas[draft.name]) for each in (action.drafts[0], draft))
    return fences.is_stand_in(given) or fences.same_code(str(given), str(own))


def _given_code(draft: Draft, schema: Schema) -> object:
    parameter = _code_parameter(schema)
    if isinstance(draft.args, str) and draft.args.lstrip().startswith("{"):
        draft.args = decode(draft.args, draft.repairs)
    if isinstance(draft.args, dict):
        return draft.args.get(parameter, draft.beside.get(parameter))
    return draft.args or draft.beside.get(parameter)


def _draft(
    block: Block, action: Attempt | None, scanner: Scanner, schemas: Mapping[str, Schema]
) -> Draft:
    tool = scanner.languages[str(block.language)]
    draft = action.drafts[0] if action else Draft(tool, None)
    if find_tool(draft.name, schemas) != tool:
        raise UnusableReply(f"A {block.language} block is run by {tool}. Send the block alone.")
    if block.stray:
        raise UnusableReply(errors.FENCE_LINE)
    parameter = _code_parameter(schemas[tool])
    others = properties(schemas[tool]).keys() - {parameter}
    given = [*(draft.args.items() if isinstance(draft.args, dict) else ()), *block.args.items()]
    # An argument may have slipped off the fence line: into the block, or just after it.
    lines = block.code.split("\n")
    after = scanner.visible[block.end :].lstrip().partition("\n")[0]
    for at, line in ((None, after), (-1, lines[-1]), (0, lines[0])):
        slipped = fences.read_arguments(line.lstrip("-# "))
        if slipped and slipped.keys() <= others and (at is None or len(lines) > 1):
            given += slipped.items()
            if at is not None:
                del lines[at]
    args = build_object(pair for pair in given if pair[0] != parameter)
    beside = {key: value for key, value in draft.beside.items() if key != parameter}
    repairs = [*draft.repairs, *(action.repairs if action else ())]
    return Draft(
        tool, {parameter: "\n".join(lines), **args}, draft.thought, beside, repairs=repairs
    )


def _code_parameter(schema: Schema) -> str:
    return next(iter(properties(schema)), "code")
