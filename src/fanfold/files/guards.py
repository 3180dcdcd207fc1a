"""The apostrophe that keeps a spreadsheet from running a CSV file's text as a formula.

Text that already looks guarded gets one more, so that taking one off always gives back what was written.
"""

import re
from collections.abc import Iterable

# Some spreadsheets also take the full-width forms of = + - and @ as the start of a formula.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[-=+@\uff1d\uff0b\uff0d\uff20])")
_FORMULA_AFTER_NUL = re.compile(f"\0{_FORMULA.pattern}")
_SIGNED_NUMBER = r"[-+] ?[$€£¥]?[.,]?[0-9][0-9.,'\u2019 \u00a0\u202f]*(?:[eE][-+]?[0-9]+)?[%$€£¥]?"
_PHONE_NUMBER = r"\+ ?\(?[0-9][-0-9.()/ \u00a0]*"
_HARMLESS = re.compile(f"'*(?:-|{_SIGNED_NUMBER}|{_PHONE_NUMBER})")


def needs_guard(text: str) -> bool:
    return _FORMULA.match(text) is not None and _HARMLESS.fullmatch(text) is None


def may_need_guards(texts: Iterable[str]) -> bool:
    """One search of them all is much faster than asking about each. It errs only by saying yes."""
    return _FORMULA_AFTER_NUL.search("\0" + "\0".join(texts)) is not None


def without_guard(text: str) -> str:
    return text[1:] if text.startswith("'") and needs_guard(text) else text
