"""The user, the model, crashes, undo and apply, in any order.

Whatever the user saved and the runner then removed must be somewhere that the user can reach.
"""

import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp
from unittest import mock

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from runner import SetupError, resume
from runner.history import applying, undoing
from runner.history.ledger import Ledger
from runner.sandbox.folder import Folder
from runner.sandbox.snapshots import SnapshotStore
from runner.steplog.reader import read_state
from tests.support.history import DONE, FILE_TOOLS, Killed, killed, meanwhile, write
from tests.support.running import play
from tests.support.scripted import ScriptedServer, action

PATHS = st.sampled_from(["a.txt", "b.txt", "d/c.txt"])
MOVES = st.tuples(st.sampled_from(["save", "read", "write", "append", "move", "delete"]), PATHS)
CRASHES = st.sampled_from([None, None, "call_started", "call_finished", "action"])


class Folders(RuleBasedStateMachine):
    @initialize()
    def begin(self):
        self.home = Path(mkdtemp(dir="."), "mine").resolve()
        shutil.rmtree("workspace", ignore_errors=True)
        self.runs, self.saved, self.texts = [], set(), map("text {}\n".format, range(10**6))
        for path in ("a.txt", "d/c.txt"):
            self.user_saves(path)

    @rule(path=PATHS)
    def user_saves(self, path):
        file = self.home / path
        file.parent.mkdir(parents=True, exist_ok=True)
        if file.exists():
            self.saved.discard(file.read_bytes())  # That one the user gave up.
        file.write_text(text := next(self.texts))
        self.saved.add(text.encode())

    @rule(moves=st.lists(MOVES, min_size=1, max_size=5), in_place=st.booleans(), crash=CRASHES)
    def model_works(self, moves, in_place, crash):
        prefix = "" if in_place else "mine/"
        script = [self._turn(verb, path, prefix) for verb, path in moves]
        replies = meanwhile(*script, write(f"{prefix}b.txt", "!", append=True), DONE)
        keys = FILE_TOOLS | ({} if in_place else {"inputs": [str(self.home)]})
        options = {"workspace": self.home} if in_place else {}
        if crash:
            self.runs.append(killed(replies, keys, after=crash, **options))
        else:
            self.runs.append(play(replies, keys, **options)[0].log.parent)

    def _turn(self, verb, path, prefix):
        there = prefix + path
        return {
            "save": lambda: self.user_saves(path),
            "read": action("read_files", paths=[there]),
            "write": write(there, next(self.texts)),
            "append": action("append_line", path=there, line="more"),
            "move": action("move_file", source=there, destination=f"{prefix}moved/"),
            "delete": action("delete_file", path=prefix + path.split("/")[0], recursive=True),
        }[verb]

    @precondition(lambda self: self.runs)
    @rule(back=st.integers(1, 2))
    def run_is_resumed(self, back):
        with ScriptedServer([DONE]) as server:
            resume(self.runs[-back:][0], base_url=server.url)

    @precondition(lambda self: self.runs)
    @rule(back=st.integers(1, 2), force=st.booleans(), crash_at=st.integers(0, 6))
    def run_is_applied_or_undone(self, back, force, crash_at):
        folder, before = self.runs[-back:][0], self._contents()
        state, was_half_done = read_state(folder), applying.is_half_applied(folder)
        calls, replacing = iter(range(99)), Folder.replacing

        def crashing(*given, **keywords):
            if next(calls) == crash_at:
                raise Killed
            return replacing(*given, **keywords)

        with mock.patch.object(Folder, "replacing", crashing), suppress(Killed):
            try:
                if state.started.workspace:
                    undoing.undo(folder, "0", force=force)
                elif Ledger(folder).applied:
                    applying.take_back(folder, force=force)
                else:
                    applying.apply(folder, force=True)
            except SetupError:
                assert was_half_done or self._contents() == before
        if state.started.workspace and not force:
            assert before & self.saved - self._first_contents(folder) <= self._contents()

    def _first_contents(self, folder):
        store = SnapshotStore(folder / "snapshots")
        nodes = store.tree(read_state(folder).snapshots[0].id).values()
        return {store.read(node.digest) for node in nodes if node.digest}

    def _contents(self):
        return {path.read_bytes() for path in self.home.rglob("*") if path.is_file()}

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
