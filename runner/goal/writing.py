"""Write goals and recipes as YAML that a person would want to edit."""

from typing import Any

import yaml

_OPENING = "${{"


def literal(text: str) -> str:
    """Text for a goal or a recipe, in which nothing is taken for a placeholder."""
    return text.replace(_OPENING, f"{_OPENING} '{_OPENING}' }}}}")


def placeholder(name: str) -> str:
    return f"{_OPENING} {name} }}}}"


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def analyze_scalar(self, scalar: str) -> Any:
        """PyYAML would put a whole program on one quoted line for a tab or a trailing space."""
        analysis = super().analyze_scalar(scalar)
        if analysis.multiline and scalar.strip() and not scalar[0].isspace():
            analysis.allow_block = scalar.replace("\n", "").replace("\t", "").isprintable()
        return analysis

    def represent_text(self, text: str) -> yaml.Node:
        # The reader takes 1e3 for a number, where PyYAML would not.
        is_numeric = text[:1].isdigit() and text.lower().replace("e", "").replace(".", "").isdigit()
        style = "|" if "\n" in text else "'" if is_numeric else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def represent_items(self, items: list[Any]) -> yaml.Node:
        is_short = all(isinstance(item, str) for item in items) and len(str(items)) < 80
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=is_short)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(list, _Dumper.represent_items)


def as_yaml(data: Any, *, flow: bool = False) -> str:
    return yaml.dump(
        data,
        Dumper=_Dumper,
        sort_keys=False,
        allow_unicode=True,
        default_flow_style=flow,
        width=10_000 if flow else 98,
    )
