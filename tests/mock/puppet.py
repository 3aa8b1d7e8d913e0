"""A mock model for one test, and what it was told."""

import json

from tests.mock.server import Model


def call(tool, **arguments):
    return {"calls": [[tool, arguments]]}


class Puppet:
    def __init__(self, folder):
        self._log, self._script, self._plays = folder / "requests.jsonl", {}, 0
        self.server = Model(self._script, self._log, port=0, session=lambda port: self._plays)
        self.settings = {"model": "openai-chat:local", "base_url": f"{self.server.url}/v1"}

    def play(self, *steps, **by_words):
        """Answer with these steps from now on, or with a function of the request."""
        self._plays += 1
        self._script.clear()
        self._script |= {words: [own] for words, own in by_words.items()}
        self._script[""] = [steps[0] if callable(steps[0]) else steps]
        self._log.write_text("")

    def requests(self):
        return [json.loads(row)["body"] for row in self._log.read_text().splitlines()]

    def results(self):
        """What the tools answered, as of the last request."""
        return [
            message["content"] for message in self.requests()[-1]["messages"] if message["role"] == "tool"
        ]
