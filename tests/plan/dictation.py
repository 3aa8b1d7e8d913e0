"""Two hours of rambling, in English and in Czech, and a scripted planner's replies to them.

The filler is put together at random from a few sentences. What matters is buried in it.
"""

import random
from typing import NamedTuple


class Talk(NamedTuple):
    language: str
    filler: str
    wish: str
    withdrawn: str
    premise: str
    aside: str
    retraction: str
    someday: str
    question: str

    def transcript(self, words=20_000):
        chance, parts = random.Random(self.language), []
        for said in self[2:8]:
            start = len(parts)
            while sum(len(part.split()) for part in parts[start:]) < words / 6:
                parts += chance.choices(self.filler.split("|"), k=20)
            parts.append(said.replace(" ", "\n", 1))
        return " ".join(parts) + "\n"


ENGLISH = Talk(
    "English",
    "so um where was I|the shop was busy again on Saturday|hang on the kettle|you know what I mean|"
    "my brother keeps all of it in a notebook, which is fine until it rains|anyway|right, okay, so.\n",
    wish="I want it to add up what we sold",
    withdrawn="and it should email me the total every night",
    premise="the sales file has a price column already",
    aside="oh and it has to count the rows too",
    retraction="no, forget the email, just print it",
    someday="a chart would be nice some day",
    question="The file has no price column. Which one holds the money?",
)
CZECH = Talk(
    "čeština",
    "no takže kde jsem to skončil|v sobotu bylo v krámě zase plno|počkej vaří se mi voda|však víš jak|"
    "brácha si to všechno píše do sešitu, což jde, dokud neprší|prostě|jo, dobře, tak.\n",
    wish="chci aby to sečetlo co jsme prodali",
    withdrawn="a každý večer ať mi to pošle součet mailem",
    premise="v souboru s tržbami už je sloupec price",
    aside="jo a ještě to musí spočítat řádky",
    retraction="ne, na ten mail zapomeň, stačí to vypsat",
    someday="někdy by se hodil i graf",
    question="Soubor nemá sloupec price. Ve kterém jsou peníze?",
)
SALES = "day,amount\nmon,3\n"


def say(**reply):
    return {"say": reply}


def task(id, *covers, **more):
    criterion = {"text": f"{id} works", "command": f"grep -q done {id}.txt", "covers": covers}
    return {"id": id, "title": f"Build {id}", "criteria": [criterion]} | more


def reading(talk, *more):
    return say(
        language=talk.language,
        requirements=[{"text": quote, "quote": quote} for quote in (talk.wish.upper(), talk.someday, *more)],
        retractions=[{"quote": talk.withdrawn, "by": talk.retraction}],
        systems=[{"name": "report", "purpose": "sums"}],
        assumptions=[talk.premise, "It is Python", "The till exports daily"],
    )


def interview(talk):
    return say(
        questions=[
            {"text": "Colour?", "suggestion": "None", "weight": 1},
            {"text": "Daily?", "suggestion": "Yes, daily", "weight": 5, "about": "a3"},
            {"text": talk.question, "suggestion": "amount", "weight": 4, "about": "A1"},
        ]
    )


def blueprint(*tasks):
    return say(
        phases=["Sums", "The rest"],
        docs=[{"path": "docs/design.md", "text": "# Design\n\nMoney is in whole crowns.\n"}],
        tasks=tasks,
        non_goals=[{"text": "No chart yet", "covers": ["R2"]}],
    )


def verdict(id, verdict, *evidence):
    return {"id": id, "verdict": verdict, "notes": "As cited.", "evidence": evidence}


CHECKED = say(
    verdict="pass",
    notes="A small Python app.",
    criteria=[
        verdict("A1", "fail", {"path": "signoff-attached/sales.csv", "line": 1, "quote": "day,amount"}),
        verdict("A2", "pass", {"command": "test -f app.py"}),
        verdict("A3", "pass"),
    ],
)
TOTAL = task("total", "R1", docs=["docs/design.md"])


def turns(talk):
    """The planner overlooks the aside and the empty file, and the critic finds both."""
    return {
        "planner": [
            reading(talk),
            interview(talk),
            blueprint(TOTAL),
            blueprint(task("rows", "R3", "G1", phase=2), TOTAL),
        ],
        "critic": [
            say(gaps=["There are no sales yet"], missed=[{"text": "Count rows", "quote": talk.aside}])
        ],
    }
