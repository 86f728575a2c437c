"""Text that reads like a tool's output, differs on each call and costs almost nothing to make."""

import random
from functools import cache

_PROSE = """
the customer asked about an order that was shipped from our warehouse last week and has not arrived yet
support checked tracking status with carrier who reported a delay at regional depot because of weather
invoice payment refund account balance was updated after review by finance team in second quarter
request returned error while reading configuration file so service retried connection to database
each token counts towards key limits for users when their session expires or is renewed on time
"""
_SHORTEST_PHRASE = 16


@cache
def _phrases() -> list[str]:
    chance, words = random.Random(0), _PROSE.split()

    def phrase() -> str:
        number = chance.randrange(100_000)
        endings = [" ", ", ", ". ", f" {number} ", ".\n", f' "#{number:x}" ', f" /orders/{number} "]
        [ending] = chance.choices(endings, weights=[16, 4, 4, 3, 3, 1, 1])
        return " ".join(chance.choices(words, k=4)) + ending

    return [text for _ in range(8192) if len(text := phrase()) >= _SHORTEST_PHRASE]


def text(seed: str, size: int) -> str:
    """`size` bytes, the same for the same seed in any process."""
    return "".join(random.Random(seed).choices(_phrases(), k=size // _SHORTEST_PHRASE + 1))[:size]
