"""The floor: the `openai` client with a raw body, no validation and no log."""

import json

import httpx2
from openai import OpenAI
from reading import BASE_URL, KEY, MODEL, TASK, read_files

parameters = {
    "type": "object",
    "properties": {"paths": {"type": "array", "items": {"type": "string"}}},
    "required": ["paths"],
}
tools = [{"type": "function", "function": {"name": "read_files", "parameters": parameters}}]
client = OpenAI(base_url=BASE_URL, api_key=KEY)
messages = [{"role": "user", "content": TASK}]
while True:
    body = {"model": MODEL, "messages": messages, "tools": tools}
    response = client.post("/chat/completions", body=body, cast_to=httpx2.Response)
    message = response.json()["choices"][0]["message"]
    if not message.get("tool_calls"):
        break
    messages.append(message)
    for call in message["tool_calls"]:
        text = read_files(**json.loads(call["function"]["arguments"]))
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": text})
print(message["content"])
