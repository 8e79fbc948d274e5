"""Data for the set-aside chores that need judgement, from model-labelled templates."""

from benchmarks.everyday.chores import Case
from benchmarks.everyday.data import (
    Draw,
    csv_file,
)
from benchmarks.everyday.grading import Labels


def aside_1(draw: Draw) -> Case:
    templates = {
        "billing": [
            "You took the money from my card twice.",
            "Can I have an invoice with our VAT number on it?",
            "My monthly fee went up without notice.",
            "The discount was not taken off what I paid.",
            "I would like to pay by direct debit from now on.",
            "When will the refund reach my bank?",
            "There is a charge on my statement that I do not recognise.",
        ],
        "delivery": [
            "My parcel still has not turned up.",
            "The driver left the box at the wrong house.",
            "Can you bring my order on Friday instead?",
            "Tracking has said 'at the depot' for six days.",
            "I was out when the courier came. What now?",
            "Do you ship to the Isle of Man?",
            "Only one of my two boxes arrived.",
        ],
        "technical": [
            "The app closes as soon as I open it.",
            "I get a blank page after signing in.",
            "The link to reset my password does nothing.",
            "Since the update, the speaker will not join our wifi.",
            "Uploading a photo gives error 500.",
            "The search box freezes my browser.",
            "My notes no longer sync between phone and laptop.",
        ],
    }
    items = draw.sample([(label, text) for label, texts in templates.items() for text in texts], 15)
    messages = [
        {"message_id": f"M{201 + n}", "from": name, "message": text}
        for n, ((_, text), name) in enumerate(zip(items, draw.people(15), strict=True))
    ]
    labels = {
        message["message_id"]: label for message, (label, _) in zip(messages, items, strict=True)
    }
    return Case(
        {"messages.csv": csv_file(messages)}, Labels("routing.csv", ("message_id", "team"), labels)
    )
