"""Keeps the texts that a run hides, and tells which of them may be in a text, at a cost that hardly grows with them.

Only the event loop adds texts. Threads search without a lock, so they never loop over a dict or a set that may grow.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from weakref import WeakValueDictionary

from fanfold.steps.secrets.spellings import WORDS, Span, whole_spans

_KEY_LENGTH = 8
_MOST_SOUGHT_IN_TURN = 50
_BYTES_FOR_A_TEXT = 400
"""About what one takes besides its characters."""
_BYTES_FOR_THE_FIRST = 500_000
_BYTES_FOR_THE_LATEST = 2_000_000


class Index:
    """Each text is filed under a few of its letters and digits, since those are the same in every spelling."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self.secrets: list[str] = []
        self._keys: dict[str, str] = {}
        self._filed: dict[str, list[str]] = {}
        self._key_lengths: frozenset[int] = frozenset()
        for secret in secrets:
            self.add(secret)

    def add(self, secret: str) -> None:
        if secret not in self._keys:
            self._keys[secret] = key = self._rarest_key(secret)
            self._filed.setdefault(key, []).append(secret)
            self._key_lengths |= {len(key)}
            self.secrets.append(secret)

    def suspects(self, text: str) -> list[str]:
        """Return those whose letters and digits are all in a text, which may also be JSON."""
        if len(self.secrets) <= _MOST_SOUGHT_IN_TURN:
            found = [secret for secret in self.secrets if self._keys[secret] in text]
        else:
            words = {"", *WORDS.findall(text)}
            keys = {key for length in self._key_lengths for key in _stretches(words, length) if key in self._filed}
            found = [secret for key in keys for secret in self._filed[key]]
        return [secret for secret in found if all(word in text for word in WORDS.findall(secret))]

    def spans(self, text: str) -> list[Span]:
        return [span for secret in self.suspects(text) for span in whole_spans(secret, text)]

    def _rarest_key(self, secret: str) -> str:
        """Tokens of one service share their start, and texts that were made for items share most of themselves."""
        taken = []
        for word in sorted(WORDS.findall(secret), key=len, reverse=True):
            for key in _stretches([word], min(len(word), _KEY_LENGTH)):
                if key not in self._filed:
                    return key
                taken.append(key)
        return min(taken, key=lambda key: len(self._filed[key]), default="")


def _stretches(words: Iterable[str], length: int) -> Iterator[str]:
    return (word[start : start + length] for word in words for start in range(len(word) - length + 1))


@dataclass(slots=True, weakref_slot=True)
class Kept:
    """Its text is not forgotten for as long as anything refers to this."""

    text: str


class KnownTexts:
    """Each of a million items may make a text of its own. Of those, only the first and the latest stay."""

    def __init__(self) -> None:
        self.index = Index()
        self._lasting: set[str] = set()
        self._kept: WeakValueDictionary[str, Kept] = WeakValueDictionary()
        self._latest: deque[Kept] = deque()
        self._first_bytes = self._latest_bytes = self._dropped_bytes = 0

    def __contains__(self, text: str) -> bool:
        """Whether it is kept for good."""
        return text in self._lasting

    def keep(self, text: str) -> None:
        self._lasting.add(text)
        self.index.add(text)

    def keep_for_a_while(self, text: str) -> Kept:
        kept = Kept(text)
        if text in self._lasting:
            return kept
        if self._first_bytes + _size(kept) <= _BYTES_FOR_THE_FIRST:
            self._first_bytes += _size(kept)
            self.keep(text)
            return kept
        kept = self._kept.setdefault(text, kept)
        self.index.add(text)
        self._latest.append(kept)
        self._latest_bytes += _size(kept)
        while self._latest_bytes > _BYTES_FOR_THE_LATEST:
            self._latest_bytes -= (size := _size(self._latest.popleft()))
            self._dropped_bytes += size
        if self._dropped_bytes > _BYTES_FOR_THE_LATEST:
            self.index, self._dropped_bytes = Index([*self._lasting, *self._kept]), 0
        return kept


def _size(kept: Kept) -> int:
    return _BYTES_FOR_A_TEXT + len(kept.text)
