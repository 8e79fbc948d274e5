"""A Word file as a template: its text is changed in place, so every style stays."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from copy import deepcopy
from itertools import accumulate
from zipfile import BadZipFile

from lxml import etree

from runner.errors import ToolError
from runner.formats.office import Parts, Xml

_WITH_TEXT = ("header", "footer", "footnotes", "endnotes")
_KEEP_SPACES = "{http://www.w3.org/XML/1998/namespace}space"
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class WordTemplate:
    """Word splits a text into runs anywhere, even inside a field, so the runs are read as one."""

    def __init__(self, data: bytes, name: str) -> None:
        self._nodes: list[Xml] = []
        texts: list[str] = []
        try:
            self._parts = parts = Parts(data, name)
            others = (part for kind in _WITH_TEXT for part in parts.linked(parts.main, kind))
            for root in map(parts.xml, dict.fromkeys([parts.main, *others])):
                _drop_merge_fields(root)
                for node in root.iter("{*}p", "{*}t", "{*}br", "{*}tab"):
                    is_text = etree.QName(node).localname == "t"
                    self._nodes.append(node if is_text else None)
                    texts.append(node.text or "" if is_text else "\n")
            for part in parts.linked(parts.main, "settings"):  # Word would ask for its data source.
                etree.strip_elements(parts.xml(part), "{*}mailMerge")
        except (BadZipFile, LookupError, SyntaxError, ValueError):
            raise ToolError(f"{name} is damaged, or has a password. Save it again.") from None
        self.text = "".join(texts)
        self._starts = [0, *accumulate(map(len, texts))]

    def filled(self, values: Iterable[tuple[int, int, str]]) -> bytes:
        """Each value takes the place of a stretch of `text`, in the style that this starts with."""
        texts: dict[int, str] = {}
        for start, end, value in sorted(values, reverse=True):
            for at in range(bisect_right(self._starts, start) - 1, len(self._nodes)):
                if (offset := self._starts[at]) >= end:
                    break
                if self._nodes[at] is not None:
                    text = texts.get(at, self._nodes[at].text or "")
                    texts[at] = text[: max(start - offset, 0)] + value + text[end - offset :]
                    value = ""
        added = [new for at, text in texts.items() for new in _write(self._nodes[at], text)]
        data = self._parts.packed()
        for new in added:
            new.getparent().remove(new)
        for at in texts:
            self._nodes[at].text = self.text[self._starts[at] : self._starts[at + 1]]
        return data


def _write(node: Xml, text: str) -> list[Xml]:
    """Returns the elements that it added, for the line breaks of an address."""
    node.text, *lines = re.split(r"\r\n?|\n", _NOT_IN_XML.sub(" ", text))
    node.set(_KEEP_SPACES, "preserve")
    added = []
    for line in reversed(lines):
        added += [deepcopy(node), node.makeelement(f"{node.tag[:-1]}br")]
        added[-2].text = line
        node.addnext(added[-2])
        node.addnext(added[-1])
    return added


def _drop_merge_fields(root: Xml) -> None:
    """Leaves the «Name» that each shows. As a field, Word would put that back on printing."""
    for field in list(root.iter("{*}fldSimple")):
        if any(value.split()[:1] == ["MERGEFIELD"] for value in field.attrib.values()):
            at = field.getparent().index(field)
            field.getparent()[at : at + 1] = list(field)
    begun: list[list[Xml]] = []
    for mark in list(root.iter("{*}fldChar", "{*}instrText")):
        if "begin" in mark.attrib.values():
            begun.append([])
        if begun:
            begun[-1].append(mark)
        if begun and "end" in mark.attrib.values():
            marks = begun.pop()
            if "".join(one.text or "" for one in marks).split()[:1] == ["MERGEFIELD"]:
                for one in marks:
                    one.getparent().remove(one)
