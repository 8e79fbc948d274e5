"""What the scripted server says to a comparison."""

import json

from tests.support.running import say


def protocol_of(body):
    return "native" if "tools" in body else "constrained" if "response_format" in body else "text"


def finish(body, answer="right"):
    return say(protocol_of(body), "finish", answer=answer)


def text_wins(body):
    return finish(body, "right" if protocol_of(body) == "text" else "wrong")


def is_task(body, number):
    return f"Task {number}." in json.dumps(body["messages"])
