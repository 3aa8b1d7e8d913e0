import random
import unittest
from functools import cache

from distance import edit_distance


@cache
def by_definition(one, other):
    if not one or not other:
        return len(one) + len(other)
    substitution = by_definition(one[1:], other[1:]) + (one[0] != other[0])
    return min(by_definition(one[1:], other) + 1, by_definition(one, other[1:]) + 1, substitution)


class EditDistance(unittest.TestCase):
    def test_known_pairs(self):
        for one, other, distance in (("", "", 0), ("", "ab", 2), ("kitten", "sitting", 3), ("é", "e", 1)):
            self.assertEqual(edit_distance(one, other), distance)

    def test_random_pairs_up_to_the_size_that_is_timed(self):
        rng = random.Random()
        for longest in (*[8] * 200, 70, 130, 200):
            sizes = (longest, rng.randint(longest // 2, longest))
            one, other = ("".join(rng.choices("acgt", k=size)) for size in sizes)
            by_definition.cache_clear()
            for start in range(len(one), 0, -20):
                by_definition(one[start:], other)
            self.assertEqual(edit_distance(one, other), by_definition(one, other))
