"""Numbers: JavaScript's arithmetic and spelling, with exact integers and no NaN or Infinity."""

import math
import re
from decimal import ROUND_HALF_UP, Context, Decimal, localcontext
from typing import Any, TypeAlias

from fanfold.base.values import Json
from fanfold.expr.errors import EvaluationError
from fanfold.expr.evaluation import Evaluation
from fanfold.expr.looking import look

Number: TypeAlias = int | float

NUMBER_TYPES = frozenset({int, float})
SAFE = 2**53
"""Up to here a float holds every integer. A larger float is no exact integer, so it stays a float."""

MOST_DIGITS = 4000
_TOO_LARGE = 10**MOST_DIGITS
_MOST_BITS = _TOO_LARGE.bit_length()
_SMALL = 2**128
_HALF_UP = Context(rounding=ROUND_HALF_UP)
_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"

WHITESPACE = (
    "\t\n\v\f\r \xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000\ufeff"
)
_DECIMAL = re.compile(r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?")
_PREFIXED = re.compile(r"0(?:[xX][0-9a-fA-F]++|[oO][0-7]++|[bB][01]++)")


def _too_many_digits() -> EvaluationError:
    return EvaluationError(f"an integer has more than {MOST_DIGITS:,} digits, which is the limit")


def tidy(evaluation: Evaluation, number: Number) -> Number:
    """Finish a calculation: a whole float becomes an integer, and a huge number is paid for or refused."""
    if type(number) is float:
        if -SAFE <= number <= SAFE:
            return int(number) if number.is_integer() else number
        if not math.isfinite(number):
            raise OverflowError
    elif not -_SMALL < number < _SMALL:
        if abs(number) >= _TOO_LARGE:
            raise _too_many_digits()
        evaluation.work(int(number).bit_length() // 4)
    return number


def require(value: Json, user: str) -> Any:
    """Return `value` if it is a number. `user` names what needs it."""
    if type(value) not in NUMBER_TYPES and type(value := look(value)) not in NUMBER_TYPES:
        raise EvaluationError(f"{user} needs a number, not {{}}", value, fix=conversion_hint(value))
    return value


def whole(value: Json, user: str, default: int = 0) -> int:
    """Read a position or a count, dropping any fraction. Null means that it was left out."""
    if type(value) is int:
        return value
    return default if value is None else int(require(value, user))


def conversion_hint(*values: Json) -> str | None:
    if any(value is None for value in values):
        return "give a missing value a default with ??"
    if any(type(value) is str for value in values):
        return "convert text with Number(...)"
    return None


def divide(evaluation: Evaluation, left: Number, right: Number) -> Number:
    if not right:
        raise EvaluationError("{} / {} is a division by zero", left, right)
    if type(left) is int and type(right) is int:
        quotient, rest = divmod(tidy(evaluation, left), right)
        if not rest:
            return quotient
    return tidy(evaluation, left / right)


def remainder(evaluation: Evaluation, left: Number, right: Number) -> Number:
    if not right:
        raise EvaluationError("{} % {} is a division by zero", left, right)
    rest = abs(tidy(evaluation, left)) % abs(right)
    return tidy(evaluation, -rest if left < 0 else rest)


def power(evaluation: Evaluation, base: Number, exponent: Number) -> Number:
    base, exponent = tidy(evaluation, base), tidy(evaluation, exponent)
    if type(base) is int and type(exponent) is int and exponent >= 0:
        if (base.bit_length() - 1) * exponent > _MOST_BITS:
            raise _too_many_digits()
        return tidy(evaluation, base**exponent)
    try:
        return tidy(evaluation, math.pow(base, exponent))
    except ValueError:
        raise EvaluationError("{} ** {} is not a finite number", base, exponent) from None


def spell(evaluation: Evaluation, number: Number) -> str:
    """Write a number as JavaScript does."""
    number = tidy(evaluation, number)
    text = repr(number)
    evaluation.operations += 1 if type(number) is int else 20
    evaluation.allocate(len(text))
    if "e" not in text:
        return text.removesuffix(".0")
    # Python turns to exponents sooner than JavaScript, and pads them with a zero.
    decimal = Decimal(text)
    return format(decimal, "f" if -7 < decimal.adjusted() < 21 else "e")


def from_decimal(evaluation: Evaluation, text: str) -> Number:
    """Read text that is known to be a decimal number."""
    digits = text.lstrip("+-")
    if not digits.isdigit():
        nearest = float(text)
        # A number such as 1e18 is meant as an exact integer, and JavaScript writes it as one.
        if SAFE <= abs(nearest) < 1e21 and (exact := Decimal(text)) == int(exact):
            return int(exact)
        return tidy(evaluation, nearest)
    number = _from_digits(evaluation, digits, 10)
    return -number if text[0] == "-" else number


def _from_digits(evaluation: Evaluation, digits: str, radix: int) -> Number:
    digits = digits.lstrip("0") or "0"
    if len(digits) > MOST_DIGITS:
        raise _too_many_digits()
    return tidy(evaluation, int(digits, radix))


def from_text(evaluation: Evaluation, text: str) -> Number | None:
    """Read all of `text` as `Number(text)` does. None stands for NaN."""
    evaluation.work(16 + len(text) // 4)
    text = text.strip(WHITESPACE)
    if _DECIMAL.fullmatch(text):
        return from_decimal(evaluation, text)
    if _PREFIXED.fullmatch(text):
        return _from_digits(evaluation, text[2:], {"x": 16, "o": 8, "b": 2}[text[1].lower()])
    return None if text else 0


def _start_of_number(evaluation: Evaluation, value: Json, user: str) -> str:
    if type(value) in NUMBER_TYPES:
        return spell(evaluation, value)
    if type(value) is not str:
        raise EvaluationError(f"{user} needs text, not {{}}", value)
    evaluation.work(16 + len(value) // 4)
    return value.lstrip(WHITESPACE)


def parse_float(evaluation: Evaluation, value: Json) -> Number:
    match = _DECIMAL.match(_start_of_number(evaluation, value, "parseFloat"))
    if not match:
        raise EvaluationError("parseFloat finds no number in {}", value)
    return from_decimal(evaluation, match[0])


def parse_int(evaluation: Evaluation, value: Json, radix: Json = None) -> Number:
    text = _start_of_number(evaluation, value, "parseInt")
    base = whole(radix, "parseInt")
    unsigned = text[1:] if text.startswith(("+", "-")) else text
    if base in (0, 16) and unsigned.startswith(("0x", "0X")):
        base, unsigned = 16, unsigned[2:]
    base = _radix(base or 10)
    digits = unsigned.removesuffix(unsigned.lstrip(_DIGITS[:base] + _DIGITS[10:base].upper()))
    if not digits:
        raise EvaluationError("parseInt finds no number in {}", value)
    number = _from_digits(evaluation, digits, base)
    return -number if text[0] == "-" else number


def _radix(radix: int) -> int:
    if not 2 <= radix <= len(_DIGITS):
        raise EvaluationError("a radix is from 2 to 36, not {}", radix)
    return radix


def round_half_up(number: Number) -> int:
    floor = math.floor(number)
    return floor + (number - floor >= 0.5)


def _rounded(number: Number, pattern: str) -> str:
    """Format a number's exact value. JavaScript rounds a tie away from zero, where Python would go to an even digit."""
    with localcontext(_HALF_UP):
        return format(Decimal(number), pattern)


def _to_fixed(evaluation: Evaluation, number: Number, digits: Json = None) -> str:
    places = whole(digits, "toFixed")
    if not 0 <= places <= 100:
        raise EvaluationError("toFixed takes 0 to 100 digits, not {}", digits)
    if type(number) is float and abs(number) >= 1e21:
        return spell(evaluation, number)
    evaluation.work(16 + places)
    evaluation.allocate_text(20 + places, is_ascii=True)
    return _rounded(tidy(evaluation, number), f".{places}f")


def _to_precision(evaluation: Evaluation, number: Number, digits: Json = None) -> str:
    if digits is None:
        return spell(evaluation, number)
    count = whole(digits, "toPrecision")
    if not 1 <= count <= 100:
        raise EvaluationError("toPrecision takes 1 to 100 digits, not {}", digits)
    if not tidy(evaluation, number):
        return _rounded(0, f".{count - 1}f")
    evaluation.work(64 + count + abs(int(math.log10(abs(number)))))
    evaluation.allocate_text(count, is_ascii=True)
    text = _rounded(number, f".{count - 1}e")
    decimal = Decimal(text)
    return format(decimal, "f") if -7 < decimal.adjusted() < count else text


def _to_string(evaluation: Evaluation, number: Number, radix: Json = None) -> str:
    base = _radix(whole(radix, "toString", 10))
    if base == 10:
        return spell(evaluation, number)
    rest = abs(tidy(evaluation, number))
    if type(rest) is not int:
        raise EvaluationError("toString with a radix needs an integer, not {}", number)
    evaluation.work(rest.bit_length() * (2 + rest.bit_length() // 200))
    digits = []
    while rest:
        rest, digit = divmod(rest, base)
        digits.append(_DIGITS[digit])
    return "-" * (number < 0) + ("".join(reversed(digits)) or "0")


METHODS = {"toFixed": _to_fixed, "toPrecision": _to_precision, "toString": _to_string}
