"""What a model is told that it has."""

from PIL import Image

from runner import Goal, run
from tests.support.running import last_told, play
from tests.support.scripted import ScriptedServer, action

FINISH = action("finish", answer="Done.")


def test_a_strong_model_is_told_its_budget_its_libraries_and_when_steps_run_short():
    looks = [action("search_files", pattern=str(n)) for n in range(4)]
    _, server = play([*looks, FINISH], limits={"steps": 5})
    system = server.requests[0]["messages"][0]["content"]
    assert all(words in system for words in ("5 steps", "no network", "pandas"))
    assert "Left" not in last_told(server, 3)
    assert last_told(server).endswith("[Left for this run: 1 steps]")


def test_agents_md_joins_the_prompt():
    _, server = play([FINISH], {"files": {"AGENTS.md": "Use tabs."}, "tools": ["read_files"]})
    assert "AGENTS.md says:\nUse tabs." in last_told(server)


def test_a_model_that_takes_images_is_shown_one(tmp_path):
    Image.new("RGB", (3000, 20)).save(tmp_path / "a.png")
    with ScriptedServer([action("read_files", paths=["a.png"]), FINISH]) as server:
        run(Goal(goal="Look.", inputs=["a.png"]), model="qwen2.5-vl-72b", base_url=server.url)
    assert last_told(server)[1]["image_url"]["url"].startswith("data:image/jpeg;base64,")
