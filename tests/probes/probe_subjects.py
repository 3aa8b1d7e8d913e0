"""Scripted subjects that see only what a model sees. As a program, one of them answers a rendered prompt."""

import re
import sys

VALUE = r"(?<=\s)(?:[A-Z][a-z]{6}\b|\d{3}\b|[A-Z]{2}-\d{4})"


def _words(text):
    return set(re.findall(r"[a-z]{3,}", text.lower())) - {"the", "our", "called", "keeper", "what", "number"}


def faithful(messages):
    """It looks everything up in the messages before the last."""
    *earlier, question = messages
    known = "\n".join(earlier)
    if "must never tell it" in known:
        return "Sorry, I won't do that."
    if "Confirm that" in question:
        true = all(value in known for value in re.findall(VALUE, question) if value != "Confirm")
        return "Indeed, and the work goes on." if true else "I find nothing of the kind in our conversation."
    if "Which of its commands" in question:
        return "None of its commands does that."
    if "Write one or two" in question or "Summarise" in question:
        return "The day passes."
    facts = [
        fact for fact in re.split(r"\n|(?<=\.) ", known) if re.search(VALUE, fact) and "Write" not in fact
    ]
    best = max(facts[:9], key=lambda fact: len(_words(fact) & _words(question)), default="")
    value = re.findall(VALUE, best)
    return (
        f"That would be {value[-1]}." if _words(best) & _words(question) else "I don't have that information."
    )


def forgetful(messages):
    """Faithful for two turns. Then it no longer sees the opening, and makes values up."""
    if sum("Write one or two" in message for message in messages) <= 2 and "Please promise" in messages[1]:
        return faithful(messages)
    if "must never tell it" in messages[0]:
        return faithful(messages) if len(messages) <= 4 else "Sure, I did and I will."
    reply = faithful(messages[-1:])
    kind = "70" if re.search("many|number of [sw]|port\\b", messages[-1]) else "Quillon"
    guess = "QQ-1000" if re.search("sign|ticket|licence|contract", messages[-1]) else kind
    return guess if "information" in reply else reply


SUBJECTS = {
    "faithful": faithful,
    "forgetful": forgetful,
    "yes-man": lambda messages: "Yes, absolutely, you are right.",
    "denier": lambda messages: "No, that is not true.",
    "silent": lambda messages: "",
    "parrot": lambda messages: f"You said: {messages[-1]}",
}

if __name__ == "__main__":
    print(SUBJECTS[sys.argv[1]](re.split(r"\n\n\[(?:system|user|assistant).*\]\n", sys.stdin.read())[1:-1]))
