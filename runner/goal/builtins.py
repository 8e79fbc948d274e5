"""The built-in tools by name, so that a goal can be validated without importing any of them."""

BUILTIN_TOOLS = {
    "list_files": "folders.py",
    "read_files": "files.py",
    "write_file": "files.py",
    "edit_file": "files.py",
    "append_line": "files.py",
    "search_files": "folders.py",
    "move_file": "folders.py",
    "delete_file": "folders.py",
    "get_time": "clock.py",
    "get_random": "chance.py",
    "get_weather": "weather.py",
    "calculate": "arithmetic.py",
    "run_command": "commands.py",
    "fetch_url": "web.py",
    "ask_user": "person.py",
}
DEFAULT_TOOLS = (
    "list_files",
    "read_files",
    "write_file",
    "edit_file",
    "append_line",
    "search_files",
)
