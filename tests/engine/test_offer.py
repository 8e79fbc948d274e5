"""The grammar of `constrained` allows what can work now, and nothing less."""

import jsonschema

from tests.support.running import play
from tests.support.scripted import action

FILES = {"files": {"a.txt": "one\n", "b.txt": "two\n"}}
FINISH = action("finish", answer="ok")


def allows(request, name, **args):
    schema = request["response_format"]["json_schema"]["schema"]
    reply = {"thought": "", "action": name, "args": args}
    return jsonschema.Draft202012Validator(schema).is_valid(reply)


def requests(replies, keys=FILES):
    return play([*replies, FINISH], keys, protocol="constrained")[1].requests


def test_a_file_can_be_read_once_it_exists():
    before, after = requests([action("write_file", path="c.txt", content="x")])
    assert allows(before, "read_files", paths=["a.txt", "b.txt"])
    assert not allows(before, "read_files", paths=["c.txt"])
    assert allows(after, "read_files", paths=["c.txt"])


def test_a_file_that_must_stay_is_editable_only_to_put_it_right():
    keys = FILES | {"checks": [{"unchanged": "a.txt"}]}
    before, after, *_ = requests([action("write_file", path="a.txt", content="x")], keys)
    assert allows(before, "edit_file", path="b.txt", old="t", new="T")
    assert not allows(before, "edit_file", path="a.txt", old="o", new="O")
    assert allows(after, "edit_file", path="a.txt", old="x", new="one\n")


def test_a_repeated_call_is_withheld_for_one_step():
    read = action("read_files", paths=["a.txt"])
    _, again, warned, later = requests([read, read, action("list_files")])
    assert allows(again, "read_files", paths=["a.txt"])
    assert not allows(warned, "read_files", paths=["a.txt"])
    assert allows(warned, "read_files", paths=["b.txt"])
    assert allows(later, "read_files", paths=["a.txt"])


def test_a_large_folder_is_not_spelt_out():
    (request,) = requests([], {"files": {f"{n}.txt": "x" for n in range(50)}})
    assert allows(request, "read_files", paths=["any.txt"])


def test_another_tools_paths_are_not_taken_for_files():
    def pave(paths: int) -> str:
        """Paves so many paths."""
        return "paved"

    call = action("pave", paths=2)
    result, _ = play([call, call, FINISH], protocol="constrained", tools=[pave])
    assert result.status == "finished"
