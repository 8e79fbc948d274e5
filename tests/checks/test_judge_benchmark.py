import json

from benchmarks import judge
from benchmarks.everyday import chores
from benchmarks.everyday.measuring import Options
from tests.support.scripted import ScriptedServer


def test_the_benchmark_counts_agreement_with_the_grader(tmp_path, capsys):
    name = chores.names("development", ["*total*"])[0]
    chores.write_inputs(name, tmp_path / "files", 1)
    (tmp_path / "files/made.csv").write_text("region,total\n")
    record = {"name": name, "seed": 1, "workspace": str(tmp_path / "files"), "answer": "Done."}
    lines = [json.dumps(record | {"right": right}) for right in (True, False, False)]
    (tmp_path / "results.jsonl").write_text("\n".join(lines))

    with ScriptedServer(["yes", "Yes.", "no"]) as server:
        options = Options(output=tmp_path / "verdicts.jsonl", model="scripted", base_url=server.url)
        judge.main(tmp_path / "results.jsonl", options=options)

    assert "File made.csv\nregion,total" in server.requests[0]["messages"][-1]["content"]
    printed = capsys.readouterr().out
    assert "Agrees with the grader: 2 of 3" in printed
    assert "Wrong results accepted: 1 of 2" in printed
