"""Credentials stay with the user. Every key here is made up, and put together as the tests run."""

import io
import random
import string
import subprocess
import uuid
import zipfile
from pathlib import Path

import pytest

from runner import SetupError
from runner.files.credentials import has_credential_name, holds_key
from tests.support.running import cli, events, last_told, model_flags, play, write_goal
from tests.support.scripted import ScriptedServer, action

_random = random.Random(7)
_HEX = "0123456789abcdef"


def noise(length, letters=string.ascii_letters + string.digits):
    return "".join(_random.choices(letters, k=length))


KEY = "ghp" + "_" + noise(36)
PLAIN = "hunter-two"
DONE = action("finish", answer="Done.")
BY_NAME = [
    ".netrc", ".npmrc", ".envrc", "prod.env", ".ENV", ".aws/credentials", "credentials.json",
    "id_ed25519", "deploy/.env.local", "Chrome Passwords.csv", ".docker/config.json",
]  # fmt: skip


def pem(edge):
    return f"-----{edge} OPENSSH " + "PRIVATE KEY-----\n"


KEYS = {
    "github": f"the token is {KEY}.",
    "in a cell": "id,note\n1,sk" + f"_live_{noise(24)},paid",
    "aws": "id,secret\nAK" + f"IA{noise(16, string.ascii_uppercase)},{noise(40)}\n",
    "openai": "sk" + f"-proj-{noise(48)}",
    "google": "AI" + f"za{noise(35)}\n",
    "hub": "hf" + f"_{noise(34, string.ascii_letters)}\n",
    "private key": pem("BEGIN") + "".join(noise(70) + "\n" for _ in range(5)) + pem("END"),
    "address": "postgres:" + f"//app:{noise(12)}@db.acme.io/shop",
    "assigned": f'api_key = "{noise(32, _HEX)}"',
    "password": f"db:\n  password: Aa123{noise(20)}\n",
    "short password": "[db]\nuser=app\npassword=" + "Xk39dL#q8Zp2\n",
    "exported logins": "name,url,username,password,note\nshop,shop.example,ann,kitten,\n",
    "far down": "1,Ann,12.50\n" * 500_000 + f"2,{KEY},3\n",
}
ORDINARY = {
    "ids": f"id,sha256,key\n{uuid.UUID(noise(32, _HEX))},{noise(64, _HEX)},{noise(32, _HEX)}\n",
    "payments": f"charge,customer\nch_{noise(24)},cus_{noise(14)}\n",
    "hints": "name,password hint\nAnn,my first pet\n",
    "code": 'api_key = os.environ["API_KEY"]\nsecret = load_secret_from_the_vault_v2(name)\n',
    "sample": "API_KEY=your-api-key-goes-here-123\nDB=postgres://user:password@localhost/db\n",
    "json": f'{{"idempotency_key": "{noise(32, _HEX)}", "password_hash": "{noise(64, _HEX)}"}}',
    "hashed": f'{{"user": "ann", "password": "{noise(64, _HEX)}"}}',
    "signature": "def log_in(username, password, again):\n    send(password=newPassword22)\n",
    "test": 'log_in("ann", password="TestUser2026")',
    "lock file": f'"integrity": "sha512-{noise(86)}=="',
}


def write(files, folder="."):
    for name, text in files.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def git(*arguments):
    command = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def everything_in(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def shop():
    files = dict.fromkeys(BY_NAME, PLAIN) | {"notes.txt": f"CI uses {KEY}\n"}
    write(files | {"sales.csv": "a,b\n1,2\n", ".tool-settings": "unquoted"}, "shop")
    return Path("shop").resolve()


@pytest.mark.parametrize("kind", KEYS)
def test_key_is_found(kind):
    assert holds_key(io.BytesIO(KEYS[kind].encode()))


def test_key_is_found_in_utf16_and_in_a_workbook():
    with zipfile.ZipFile(book := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", f"<si><t>{KEY}</t></si>")
    assert holds_key(io.BytesIO(book.getvalue()))
    assert holds_key(io.BytesIO(f"{KEY}\r\n".encode("utf-16")))


@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_data_is_no_key(kind):
    assert not holds_key(io.BytesIO(ORDINARY[kind].encode()))


def test_spare_copy_of_a_credential_is_one_too():
    assert all(map(has_credential_name, [".env~", ".env-old", "id_rsa.bak", "a/.NETRC.orig"]))
    assert all(map(has_credential_name, [".env copy", "credentials (1).json", "token - Copy.txt"]))


def test_other_usual_names_of_credentials():
    names = ["openai_api_key.txt", "secrets.prod.yaml", "passwords.xlsx"]
    assert all(map(has_credential_name, [*names, "prod.env.txt", ".Renviron", "master.key"]))


def test_ordinary_names_are_no_credentials():
    names = [".env.example", "id_rsa.pub", "talk.key", "secrets.py", "credentials/nurses.csv"]
    names += ["secrets.example.yaml", "tokens.txt", "api_key.py", "sales (1).csv"]
    assert not any(map(has_credential_name, names))


@pytest.mark.slow
@pytest.mark.parametrize("in_place", [False, True])
def test_no_tool_prompt_or_record_has_a_credential(shop, in_place, sandbox, monkeypatch):
    monkeypatch.setenv("RUNNER_SANDBOX", sandbox)
    script = "import pathlib\nfor p in pathlib.Path().rglob('*'):\n"
    script += "    try: print(p.read_text())\n    except OSError: pass"
    replies = [
        action("read_files", paths=["notes.txt", "id_ed25519"]),
        action("search_files", pattern="ghp|hunt"),
        action("query_tables", sql="SELECT * FROM 'Chrome Passwords.csv'"),
        action("run_python", code=script),
        action("run_command", command="grep -r . ."),
        DONE,
    ]
    tools = ["read_files", "search_files", "query_tables", "run_python", "run_command"]
    keys = {"goal": "Total b in sales.csv", "tools": tools}
    where = {"workspace": shop} if in_place else {}
    result, server = play(replies, keys | ({} if in_place else {"inputs": ["shop"]}), **where)
    assert "1,2" in last_told(server)
    assert "unquoted" not in str(server.requests[0])
    seen = str(server.requests).encode() + everything_in(result.log.parent)
    assert KEY.encode() not in seen and PLAIN.encode() not in seen
    assert (shop / "notes.txt").read_text() == f"CI uses {KEY}\n"
    assert len(events(result.log, "run_started")[0]["withheld"]) == len(BY_NAME) + 1


@pytest.mark.slow
def test_user_is_told_what_was_withheld_and_gets_private_records(shop):
    with ScriptedServer([DONE] * 4) as server:
        flags = [*model_flags(server), "--runs-dir", "../runs"]
        done = cli("do", "Total b in sales.csv", ".", *flags, cwd=shop)
    assert all(name.removesuffix("/credentials") in done.stderr for name in [*BY_NAME, "notes.txt"])
    cli("report", "--runs-dir", "runs", "-o", "report.html")
    for record in [Path("report.html"), *Path("runs").glob("*/steps.jsonl")]:
        assert record.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("name", ["notes.txt", ".ENV"])
def test_file_that_the_user_names_is_shown(shop, name, in_place):
    keys = {"inputs": [f"shop/{name}"]}
    where = {"workspace": shop} if in_place else {}
    _, server = play([action("read_files", paths=[name]), DONE], keys, **where)
    assert (shop / name).read_text().strip() in last_told(server)


@pytest.mark.parametrize(
    ("held", "others", "request_text"),
    [
        ("d/feb.csv", ["d/jan.csv", "d/rates.json"], "Total b, by the rates in rates.json"),
        ("d/2026/app.log", ["d/2025/app.log"], "Count the errors"),
        ("d/acme.txt", ["d/globex.txt", "d/initech.txt"], "Add up the invoices"),
        ("d/orders.json", ["d/refunds.csv"], "Total the orders"),
        ("d/part2.dat", ["d/part1.dat"], "Total b"),
        ("d/credentials.json", ["d/staff.csv"], "Count the entries of credentials.json"),
        ("d/only.csv", [], "Total b"),
    ],
)
@pytest.mark.parametrize("where", [{}, {"workspace": "d"}])
def test_run_does_not_start_without_one_file_of_its_data(held, others, request_text, where):
    write({held: f"a,b\n{KEY},2\n"} | dict.fromkeys(others, "a,b\n1,2\n"))
    with pytest.raises(SetupError, match=f"{held}.*name it as an input"):
        play([DONE], {"goal": request_text, "inputs": [] if where else ["d"]}, **where)


def test_file_named_beside_its_folder_is_part_of_the_data():
    write({"d/jan.csv": "a,b\nx,1\n", "d/feb.csv": f"a,b\n{KEY},2\n"})
    total = action("query_tables", sql="SELECT sum(b) + 100 AS total FROM 'd/*.csv'")
    _, server = play([total, DONE], {"inputs": ["d", "d/feb.csv"]})
    assert "103" in last_told(server)


def test_history_gives_away_no_key(sandbox, monkeypatch):
    monkeypatch.setenv("RUNNER_SANDBOX", sandbox)
    git("init", "-q", "project")
    monkeypatch.chdir("project")
    write({".env": PLAIN, "a.bak": PLAIN, "app.py": f"KEY = '{KEY}'\n", "read.me": "first words"})
    git("add", ".")
    git("commit", "-qm", "Start")
    git("rm", "-q", ".env", "a.bak")
    write({"app.py": "KEY = None\n"})
    git("commit", "-qam", "Drop the keys")
    write({"dropped": f"{PLAIN} again"})
    git("add", "dropped")
    git("rm", "-qf", "dropped")
    commands = [
        "git log -p; git show HEAD~:.env",
        "git --no-replace-objects cat-file --batch-all-objects --batch | tr -cd '[:print:]'",
        "G=gi; ${G}t --no-replace-objects show HEAD~:app.py; ${G}t status --short; echo end",
    ]
    replies = [*(action("run_command", command=command) for command in commands), DONE]
    _, server = play(replies, {"tools": ["run_command"]}, workspace=".")
    assert "+first words" in last_told(server, 1) and "Drop the keys" in last_told(server, 1)
    assert "first words" in last_told(server, 2)
    assert KEY not in str(server.requests) and PLAIN not in str(server.requests)


def test_git_add_stages_nothing_of_a_run():
    git("init", "-q")
    write({"sales.csv": "a,b\n1,2\n", "workspace/mine.txt": "kept"})
    play([DONE], {"inputs": ["sales.csv"]})
    git("add", ".")
    assert git("ls-files").split() == ["sales.csv", "workspace/mine.txt"]


@pytest.mark.slow
def test_key_that_the_run_wrote_itself_can_be_read_and_undone(shop):
    replies = [
        action("write_file", path="fixture.txt", content=KEY),
        action("read_files", paths=["fixture.txt"]),
        DONE,
    ]
    _, server = play(replies, workspace=shop)
    assert KEY in last_told(server)
    assert cli("undo").returncode == 0
    assert not (shop / "fixture.txt").exists() and (shop / "notes.txt").exists()


@pytest.mark.slow
def test_batch_withholds_keys_and_git_passes_over_it(shop):
    git("init", "-q")
    write({"rows.csv": "n\n1\n"})
    goal = write_goal(goal="Total sales.csv for ${{ n }}", params={"n": "0"}, inputs=["shop"])
    with ScriptedServer([DONE] * 4) as server:
        done = cli("batch", goal, "--rows", "rows.csv", "--output", "out.csv", *model_flags(server))
    assert done.returncode == 0 and "shop/notes.txt" in done.stderr
    assert KEY.encode() not in everything_in(Path("workspace"))
    git("add", ".")
    assert not git("ls-files", "workspace")


@pytest.mark.parametrize(
    "call",
    [
        action("read_files", paths=["late.csv"]),
        action("query_tables", sql="SELECT * FROM 'late.csv'"),
        action("run_python", code="print(open('late.csv').read())"),
    ],
    ids=["file tool", "query", "script"],
)
def test_key_that_the_user_saves_during_a_run_is_withheld(shop, call):
    replies = iter([call])

    def while_the_user_saves(_request):
        (shop / "late.csv").write_text(f"note\n{KEY}\n")
        return next(replies, DONE)

    result, server = play(while_the_user_saves, workspace=shop)
    assert not events(result.log, "call_finished")[0]["ok"]
    assert KEY.encode() not in str(server.requests).encode() + everything_in(result.log.parent)
