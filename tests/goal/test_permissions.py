from pathlib import Path

from runner.engine.permissions import permissions_of

EVERYTHING = """
goal: x
tools: [run_command, fetch_url]
tool_files: mine.py
inputs: [near.txt, link.txt]
mcp:
  one: {command: server, args: [a b], env: {A: "${{ env.TOKEN }}"}}
  two: {url: "http://127.0.0.1:9/mcp?key=secret"}
checks: {command: make test, inputs: ../hidden.txt}
sandbox: {network: true, hosts: wiki.test}
model: openai:some-model
"""


def test_a_goal_of_file_work_reaches_nothing(load):
    assert permissions_of(load("goal: x\ninputs: '*.txt'\nmodel: local", ["a.txt"])) == []


def test_all_reach_is_listed_and_no_code_is_loaded(load, tmp_path):
    Path("mine.py").write_text("raise SystemExit")
    Path("link.txt").symlink_to(tmp_path / "far.txt")
    goal = load(EVERYTHING, ["near.txt", "../far.txt", "../hidden.txt"])
    assert [(item.kind, item.detail) for item in permissions_of(goal)] == [
        ("tool_file", str(goal.folder / "mine.py")),
        ("mcp_command", "one: A=... server 'a b'"),
        ("env", "TOKEN"),
        ("mcp_url", "two: http://127.0.0.1:9/mcp?key=[masked]"),
        ("input", str(tmp_path / "far.txt")),
        ("input", str(tmp_path / "hidden.txt")),
        ("command", "any that the model writes (run_command)"),
        ("command", "make test"),
        ("network", "commands can reach any address"),
        ("network", "fetch_url can reach any public address"),
        ("host", "wiki.test"),
        ("model", "openai:some-model"),
    ]


def test_packages_and_the_sandboxs_folders_are_listed(load):
    goal = load("goal: x\npackages: pillow\nsandbox: {read: /usr/share, path: /usr/lib}")
    assert [f"{item.title} {item.detail}" for item in permissions_of(goal)] == [
        "installs a package for the sandbox pillow",
        "lets commands read /usr/share",
        "lets commands run programs from /usr/lib",
    ]


def test_a_link_out_of_a_checks_folder_is_listed(load, tmp_path):
    goal = load("goal: x\nchecks: {command: c, inputs: tests}", ["tests/a.py", "../far.txt"])
    Path("tests/link").symlink_to(tmp_path / "far.txt")
    assert [item.detail for item in permissions_of(goal)] == [str(tmp_path / "far.txt"), "c"]
