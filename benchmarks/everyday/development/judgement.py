"""Data for the development chores that need judgement, from model-labelled templates."""

from benchmarks.everyday.chores import Case
from benchmarks.everyday.data import (
    CITIES,
    GOODS,
    Draw,
    Row,
    csv_file,
    text_file,
)
from benchmarks.everyday.grading import Labels


def review_sentiment(draw: Draw) -> Case:
    templates = {
        "positive": [
            "The {} is even nicer than in the pictures.",
            "I use this {} every day and would buy it again.",
            "No complaints at all about the {}.",
            "My sister liked my {} so much that she ordered one too.",
            "This {} was worth every penny.",
            "I had my doubts, but the {} has won me over.",
            "A sturdy, handsome {}. Five stars.",
            "Could not be happier with the {}.",
            "The {} still looks new after a year.",
            "Exactly the {} I was hoping for.",
        ],
        "negative": [
            "The {} fell apart within a week.",
            "I sent the {} straight back.",
            "Save your money and skip this {}.",
            "The {} looks good online, but feels cheap and flimsy.",
            "I would not recommend this {} to anyone.",
            "My {} came scratched, and nobody answers my emails.",
            "The {} smells so bad that it lives in the garage.",
            "I expected far more from a {} at this price.",
            "The {} went in the bin after two uses.",
            "I regret buying this {}.",
        ],
    }
    items = draw.sample([(label, text) for label, texts in templates.items() for text in texts], 16)
    reviews = [
        {"review_id": f"R{101 + n}", "review": text.format(draw.choice(GOODS).lower())}
        for n, (_, text) in enumerate(items)
    ]
    labels = {review["review_id"]: label for review, (label, _) in zip(reviews, items, strict=True)}
    return Case(
        {"reviews.csv": csv_file(reviews)},
        Labels("sentiment.csv", ("review_id", "sentiment"), labels),
    )


def categorise_purchases(draw: Draw) -> Case:
    templates = {
        "travel": [
            "Return train ticket to {}",
            "Taxi from {} airport",
            "Two nights at a hotel in {}",
            "Flight to {}",
            "Hire car in {}",
            "Ferry crossing",
        ],
        "meals": [
            "Lunch with a client",
            "Pizza for the team",
            "Coffee and croissants",
            "Dinner at a Thai restaurant",
            "Sandwiches for the workshop",
            "Sushi takeaway",
        ],
        "software": [
            "Antivirus licence renewal",
            "Photoshop subscription",
            "Password manager, annual plan",
            "Accounting app, monthly fee",
            "Zoom Pro plan",
            "Windows upgrade key",
        ],
        "office": [
            "Printer paper, five reams",
            "Stapler and staples",
            "Whiteboard markers",
            "Box of envelopes",
            "Ring binders",
            "Sticky notes and pens",
        ],
    }
    items = draw.sample([(label, text) for label, texts in templates.items() for text in texts], 20)
    purchases: list[Row] = [
        {
            "id": f"X{301 + n}",
            "date": day,
            "description": text.format(draw.choice(CITIES)),
            "amount": draw.money(12, 160),
        }
        for n, ((_, text), day) in enumerate(zip(items, draw.days(20), strict=True))
    ]
    labels = {purchase["id"]: label for purchase, (label, _) in zip(purchases, items, strict=True)}
    return Case(
        {"card.csv": csv_file(purchases)}, Labels("categorised.csv", ("id", "category"), labels)
    )


def party_replies(draw: Draw) -> Case:
    templates = {
        "yes": [
            "Count me in!",
            "I would not miss it for the world.",
            "See you there. Shall I bring a cake?",
            "I will be a little late, but I will be there.",
            "Delighted to accept.",
            "I have moved my trip so that I can join you.",
            "Save me a seat, please.",
            "It is in my diary, and I cannot wait.",
            "Put me down for the vegetarian menu.",
        ],
        "no": [
            "Sadly I am abroad that week.",
            "I would love to, but I have a wedding that day.",
            "I will have to give this one a miss.",
            "Have a drink for me, as I am on the night shift.",
            "Please accept my apologies; maybe next year.",
            "I cannot make it, I am afraid.",
            "What a pity, it clashes with my exam.",
            "Thank you, but I must decline.",
            "I am sorry to miss it. Send me the photos!",
        ],
    }
    items = draw.sample([(label, text) for label, texts in templates.items() for text in texts], 14)
    guests = dict(zip(draw.people(14), items, strict=True))
    files = {
        f"replies/{name}.txt": text_file(["Hello,", "", text, "", name.split()[0]])
        for name, (_, text) in guests.items()
    }
    return Case(
        files,
        Labels(
            "guests.csv", ("name", "coming"), {name: label for name, (label, _) in guests.items()}
        ),
    )
