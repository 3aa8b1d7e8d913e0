"""A byte-level language model: each of the last bytes votes on the next, and SGD learns the votes."""

import math
import random
import time
from collections import defaultdict

from prepare import CONTEXT, SEED, TIME_BUDGET, evaluate_bpb, training_text

WINDOW = 1
LEARNING_RATE = 0.05

weights = defaultdict(lambda: [0.0] * 256)


def features(before):
    return ["bias", *((back, before[-back]) for back in range(1, WINDOW + 1))]


def predict(before):
    logits = [sum(votes) for votes in zip(*(weights[name] for name in features(before)), strict=True)]
    top = max(logits)
    odds = [math.exp(logit - top) for logit in logits]
    total = sum(odds)
    return [odd / total for odd in odds]


text, rng, steps = training_text(), random.Random(SEED), 0
started = time.perf_counter()
while time.perf_counter() - started < TIME_BUDGET:
    place = rng.randrange(CONTEXT, len(text))
    before = text[place - CONTEXT : place]
    gradient = predict(before)
    gradient[text[place]] -= 1
    for name in features(before):
        weights[name] = [w - LEARNING_RATE * g for w, g in zip(weights[name], gradient, strict=True)]
    steps += 1

print(f"val_bpb:   {evaluate_bpb(predict):.6f}")
print(f"num_steps: {steps}")
