"""The user, the model, crashes, undo and apply, in any order.

Whatever the user saved and the runner then removed must be somewhere that the user can reach.
"""

import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from runner import SetupError, resume
from runner.files.snapshots import SnapshotStore
from runner.history import applying, undoing
from runner.history.ledger import Ledger, is_half_applied
from runner.steplog.reader import read_state
from tests.support.history import DONE, FILE_TOOLS, Killed, cut_off, killed, meanwhile, write
from tests.support.running import play
from tests.support.scripted import ScriptedServer, action

pytestmark = pytest.mark.slow

PATHS = st.sampled_from(["a.txt", "b.txt", "d/c.txt", "d/e.txt", "link.txt"])
VERBS = ["save", "read", "write", "append", "move", "swap", "delete", "dedupe"]
MOVES = st.tuples(st.sampled_from(VERBS), PATHS)
INPUTS = st.sampled_from([None, ["mine"], ["mine", "other/mine"]])
CRASHES = st.sampled_from([None, None, "call_started", "call_finished", "action"])


class Folders(RuleBasedStateMachine):
    @initialize()
    def begin(self):
        self.root = Path(mkdtemp(dir=".")).resolve()
        self.home, self.other = self.root / "mine", self.root / "other/mine/d/e.txt"
        shutil.rmtree("workspace", ignore_errors=True)
        self.runs, self.saved, self.texts = [], set(), map("text {}\n".format, range(10**6))
        self.only_tidied = set()
        for path in ("a.txt", "d/c.txt"):
            self.user_saves(path)
        self.user_links("a.txt", hard=False)
        self.other.parent.mkdir(parents=True)
        self.other.write_text("other")
        self.saved.add(b"other")

    @rule(path=PATHS, hard=st.booleans())
    def user_links(self, path, hard):
        with suppress(OSError):
            link = self.home / "link.txt"
            link.hardlink_to(self.home / path) if hard else link.symlink_to(path)

    @rule(path=PATHS)
    def user_saves(self, path):
        file = self.other if path == "d/e.txt" else self.home / path
        file.parent.mkdir(parents=True, exist_ok=True)
        if file.exists() and not file.is_symlink():
            self.saved.discard(file.read_bytes())  # That one the user gave up.
        if file.is_symlink():
            file.unlink()
        file.write_text(text := next(self.texts))
        self.saved.add(text.encode())

    @rule(moves=st.lists(MOVES, min_size=1, max_size=5), inputs=INPUTS, crash=CRASHES)
    def model_works(self, moves, inputs, crash):
        prefix = "mine/" if inputs else ""
        script = [turn for verb, path in moves for turn in self._turns(verb, path, prefix)]
        replies = meanwhile(*script, write(f"{prefix}b.txt", "!", append=True), DONE)
        keys = {"tools": [*FILE_TOOLS["tools"], "delete_copies"]}
        keys |= {"inputs": [str(self.root / name) for name in inputs]} if inputs else {}
        options = {} if inputs else {"workspace": self.home}
        if inputs and self._would_clash(inputs):
            return
        if crash:
            self.runs.append(killed(replies, keys, after=crash, **options))
        else:
            self.runs.append(play(replies, keys, **options)[0].log.parent)
        if inputs and not crash and {verb for verb, _ in moves} <= {"move", "swap", "dedupe"}:
            self.only_tidied.add(self.runs[-1])

    def _would_clash(self, inputs):
        folders = [self.root / name for name in inputs]
        names = [p.relative_to(at) for at in folders for p in at.rglob("*") if p.is_file()]
        return len(set(names)) < len(names) or not all(map(Path.is_dir, folders))

    def _turns(self, verb, path, prefix):
        def move(source, destination):
            return action("move_file", source=prefix + source, destination=prefix + destination)

        there = prefix + path
        return {
            "save": [lambda: self.user_saves(path)],
            "read": [action("read_files", paths=[there])],
            "write": [write(there, next(self.texts))],
            "append": [action("append_line", path=there, line="more")],
            "move": [move(path, "moved/")],
            "swap": [move(path, "spare"), move("a.txt", path), move("spare", "a.txt")],
            "delete": [action("delete_file", path=prefix + path.split("/")[0], recursive=True)],
            "dedupe": [action("delete_copies", folder=".")],
        }[verb]

    @precondition(lambda self: self.runs)
    @rule(back=st.integers(1, 2))
    def run_is_resumed(self, back):
        with ScriptedServer([DONE]) as server:
            resume(self.runs[-back:][0], base_url=server.url)

    @precondition(lambda self: self.runs)
    @rule(back=st.integers(1, 2), force=st.booleans(), crash_at=st.integers(0, 12))
    def run_is_applied_or_undone(self, back, force, crash_at):
        folder, before = self.runs[-back:][0], self._contents()
        state, was_half_done = read_state(folder), is_half_applied(folder)
        is_first_apply = not (state.started.workspace or Ledger(folder).was_used)
        with cut_off(crash_at), suppress(Killed):
            try:
                if state.started.workspace:
                    undoing.undo(folder, "0", force=force)
                elif Ledger(folder).applied:
                    applying.take_back(folder, force=force)
                else:
                    applying.apply(folder, force=True)
            except SetupError:
                assert was_half_done or self._contents() == before
        if folder in self.only_tidied and is_first_apply:  # Even if it was killed on the way.
            assert all(any(now.startswith(old) for now in self._contents()) for old in before)
        if state.started.workspace and not force:
            assert before & self.saved - self._first_contents(folder) <= self._contents()

    def _first_contents(self, folder):
        store = SnapshotStore(folder / "snapshots")
        nodes = store.tree(read_state(folder).snapshots[0].id).values()
        return {store.read(node.digest) for node in nodes if node.digest}

    def _contents(self):
        files = (path for path in self.root.rglob("*") if not path.name.startswith(".runner-"))
        return {path.read_bytes() for path in files if path.is_file()}

    @invariant()
    def every_saved_version_can_be_had_back(self):
        reachable = self._contents()
        for folder in self.runs:
            store = SnapshotStore(folder / "snapshots")
            trees = (store.tree(shot.id) for shot in read_state(folder).snapshots)
            nodes = {node for tree in trees for node in tree.values()}
            reachable |= {store.read(node.digest) for node in nodes if node.digest}
            reachable |= {p.read_bytes() for p in folder.glob("replaced/**/*") if p.is_file()}
        assert self.saved <= reachable


TestNothingIsLost = Folders.TestCase
TestNothingIsLost.settings = settings(max_examples=20, stateful_step_count=10)
