"""PowerCenter's functions on Python values, for the little that no query can do. None is NULL."""

from __future__ import annotations

import calendar
import functools
import math
import operator
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context, Decimal
from typing import Any

NOTSTARTED, SUCCEEDED, DISABLED, FAILED, STOPPED, ABORTED, STARTED = range(7)

_EXACT = Context(prec=800)
_NUMBER = re.compile(r"\s*[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)", re.ASCII)
_EXPONENT = re.compile(_NUMBER.pattern + r"(?:[eE][-+]?[0-9]+)?", re.ASCII)
_TOKEN = re.compile(r'(?is)YYYY|YY(?!Y)|MONTH|MON|MM|DDD|DD|HH24|HH12|HH|MI|SS(?!S)|MS|US|[AP]M|"[^"]*"|.')
_DIRECTIVES = {"YYYY": "%Y", "YY": "%y", "MONTH": "%B", "MON": "%b", "MM": "%m", "DDD": "%j", "DD": "%d", "HH24": "%H"}
_DIRECTIVES |= {"HH12": "%I", "HH": "%I", "MI": "%M", "SS": "%S", "MS": "%f", "US": "%f", "AM": "%p", "PM": "%p"}
_UNITS = ["year", "month", "day", "hour", "minute", "second", "microsecond"]

#: The time that the run takes for the present, if it is fixed.
fixed_clock: datetime | None = None


class RowError(Exception):
    """The row is skipped."""


class AbortError(Exception):
    """The session fails."""


def _strict(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def checked(*arguments: Any) -> Any:
        if None in arguments:
            return None
        try:
            return function(*arguments)
        except (ArithmeticError, ValueError) as cause:
            raise RowError(str(cause)) from cause

    return checked


def _compared(holds: Callable[[Any, Any], bool], a: Any, b: Any) -> int | None:
    return None if a is None or b is None else int(holds(a, b))


def date(text: str) -> datetime:
    """Reads a date as a parameter file or a database spells it."""
    if found := re.fullmatch(r"(\d\d?)/(\d\d?)/(\d\d|\d{4})( .*)?", text.strip()):
        month, day, year, time = found.groups(default="")
        century = "" if len(year) == 4 else "20" if year < "50" else "19"
        text = f"{century}{year}-{month:0>2}-{day:0>2}{time}"
    return datetime.fromisoformat(text.strip()).replace(tzinfo=None)


def as_parameter(value: Any) -> str:
    if isinstance(value, datetime):
        return f"{value:%m/%d}/{value.year:04} {value.time()}"
    return f"{Decimal(repr(value)).normalize():f}" if isinstance(value, float) else str(value)


def both(first: Any, second: Callable[[], Any]) -> int | None:
    if first == 0 or (other := second()) == 0:
        return 0
    return None if first is None or other is None else 1


def either(first: Any, second: Callable[[], Any]) -> int | None:
    if first or (other := second()):
        return 1
    return None if first is None or other is None else 0


def same(a: Any, b: Any) -> bool:
    return bool(a == b)


def equal(a: Any, b: Any) -> int | None:
    return _compared(operator.eq, a, b)


def unequal(a: Any, b: Any) -> int | None:
    return _compared(operator.ne, a, b)


def less(a: Any, b: Any) -> int | None:
    return _compared(operator.lt, a, b)


def at_most(a: Any, b: Any) -> int | None:
    return _compared(operator.le, a, b)


def greater(a: Any, b: Any) -> int | None:
    return _compared(operator.gt, a, b)


def at_least(a: Any, b: Any) -> int | None:
    return _compared(operator.ge, a, b)


def isnull_(value: Any) -> int:
    return int(value is None)


def error(message: str | None) -> None:
    raise RowError(message)


def abort(message: str | None) -> None:
    raise AbortError(message)


def concat(*parts: str | None) -> str | None:
    present = [part for part in parts if part is not None]
    return "".join(present) if present else None


@_strict
def not_(value: Any) -> int:
    return int(not value)


@_strict
def add(a: float, b: float) -> float:
    return a + b


@_strict
def subtract(a: float, b: float) -> float:
    return a - b


@_strict
def multiply(a: float, b: float) -> float:
    return a * b


@_strict
def divide(a: float, b: float) -> float:
    return a / b


@_strict
def negate(n: float) -> float:
    return 0 - n


@_strict
def mod(a: float, b: float) -> float:
    return abs(a) % abs(b) * (-1 if a < 0 else 1)


@_strict
def abs_(n: float) -> float:
    return abs(n)


@_strict
def sign(n: float) -> int:
    return (n > 0) - (n < 0)


@_strict
def floor(n: float) -> float:
    return type(n)(math.floor(n))


@_strict
def ceil(n: float) -> float:
    return type(n)(math.ceil(n))


@_strict
def sqrt(n: float) -> float:
    return math.sqrt(n)


@_strict
def power(base: float, exponent: float) -> float:
    return math.pow(base, to_bigint(exponent) if base < 0 else exponent)


def _rounded(n: float, places: int, rounding: str) -> float:
    if places >= 0 and n == math.floor(n):
        return n
    digits = Decimal(n if isinstance(n, int) else f"{n:.15g}")
    return type(n)(digits.quantize(Decimal(1).scaleb(-places), rounding, _EXACT))


@_strict
def round_(value: float, places: int) -> float:
    if isinstance(value, datetime):
        raise NotImplementedError("ROUND of a date")
    return _rounded(value, places, ROUND_HALF_UP)


@_strict
def trunc(value: Any, places: Any, unit: str = "") -> Any:
    if not isinstance(value, datetime):
        return _rounded(value, places, ROUND_DOWN)
    first: dict[str, Any] = {part: int(part in ("month", "day")) for part in _UNITS[_UNITS.index(unit) + 1 :]}
    return value.replace(**first)


@_strict
def is_number(text: str) -> int:
    return int(bool(_EXPONENT.fullmatch(text.rstrip(" \t\n\f\r"))))


@_strict
def is_spaces(text: str) -> int:
    return int(bool(re.fullmatch(r"\s+", text, re.ASCII)))


@_strict
def to_double(value: Any, reads_exponent: int = 0) -> float:
    if isinstance(value, str):
        found = (_EXPONENT if reads_exponent else _NUMBER).match(value)
        return float(found[0]) if found else 0.0
    return float(value)


def to_float(value: Any, reads_exponent: int = 1) -> Any:
    return to_double(value, reads_exponent)


def _whole(value: Any, truncates: Any, bits: int) -> int:
    if isinstance(value, str):
        found = _NUMBER.match(value)
        value = found[0].strip() if found else 0
    n = int(Decimal(value).to_integral_value(ROUND_DOWN if truncates else ROUND_HALF_UP))
    if not -(2 ** (bits - 1)) <= n < 2 ** (bits - 1):
        raise RowError("the number is out of range")
    return n


@_strict
def to_small_integer(value: Any) -> int:
    return _whole(value, False, 16)


@_strict
def to_integer(value: Any, truncates: Any = 0) -> int:
    return _whole(value, truncates, 32)


@_strict
def to_bigint(value: Any, truncates: Any = 0) -> int:
    return _whole(value, truncates, 64)


@_strict
def to_string(value: Any, date_format: str = "") -> str:
    if isinstance(value, datetime):
        return str(to_char(value, date_format))
    digits = Decimal(value if isinstance(value, int) else f"{value + 0:.15g}").normalize()
    if isinstance(value, int) or not value or 1e-16 <= abs(value) < (1e15 if value % 10 else 1e16):
        return f"{digits:f}"
    return f"{digits.scaleb(-digits.adjusted()):f}e{digits.adjusted():+04}"


def _directives(date_format: str) -> list[tuple[str, str]]:
    """Each token in upper case, and what stands for it in `strftime`."""
    tokens = _TOKEN.findall(date_format)
    if any(token.isalpha() and token.upper() not in _DIRECTIVES for token in tokens):
        raise NotImplementedError(f"the date format {date_format}")
    return [(it.upper(), _DIRECTIVES.get(it.upper(), it.strip('"').replace("%", "%%"))) for it in tokens]


@_strict
def to_char(value: datetime, date_format: str) -> str:
    special = {"YYYY": f"{value.year:04}", "MS": f"{value.microsecond // 1000:03}"}
    return "".join(special.get(token) or value.strftime(directive) for token, directive in _directives(date_format))


@_strict
def to_date(text: str, date_format: str) -> datetime:
    def alike(words: str) -> str:
        return re.sub(r"[ -$&-/:-@\[-`{-~]", "-", words)

    return datetime.strptime(alike(text), alike("".join(it for _, it in _directives(date_format))))


@_strict
def cut(text: str, length: int) -> str:
    return text[:length]


@_strict
def length(text: str) -> int:
    return len(text)


def _before(text: str, position: int) -> int:
    return len(text) + position if position < 0 else max(position - 1, 0)


@_strict
def substr(text: str, start: int, count: int) -> str:
    return text[max(_before(text, start), 0) :][: max(count, 0)]


@_strict
def instr(text: str, sought: str, start: int, occurrence: int) -> int:
    if occurrence < 1:
        raise AbortError("the occurrence of INSTR must be 1 or more")
    first = _before(text, start)
    places = range(first, -1, -1) if start < 0 else range(first, len(text))
    found = [place + 1 for place in places if sought and text.startswith(sought, place)]
    return found[occurrence - 1] if occurrence <= len(found) else 0


def _each(text: str, change: Callable[[str], str]) -> str:
    return "".join(change(it) if len(change(it)) == 1 else it for it in text)


@_strict
def upper(text: str) -> str:
    return _each(text, str.upper)


@_strict
def lower(text: str) -> str:
    return _each(text, str.lower)


@_strict
def initcap(text: str) -> str:
    return re.sub(r"[^\W_]+", lambda word: upper(word[0][0]) + lower(word[0][1:]), text)


@_strict
def ltrim(text: str, members: str = " \u3000") -> str:
    return text.lstrip(members)


@_strict
def rtrim(text: str, members: str = " \u3000") -> str:
    return text.rstrip(members)


@_strict
def lpad(text: str, width: int, pad: str) -> str | None:
    return None if width < 0 else (pad * width)[: max(width - len(text), 0)] + text[:width]


@_strict
def rpad(text: str, width: int, pad: str) -> str | None:
    return None if width < 0 else (text + pad * width)[:width]


def clock() -> datetime:
    return fixed_clock or datetime.now()


def sysdate(_spelled: str, unit: str) -> Any:
    return trunc(clock(), "", unit)


@_strict
def get_date_part(value: datetime, _spelled: str, unit: str) -> Any:
    return getattr(value, unit)


@_strict
def last_day(value: datetime) -> datetime:
    return value.replace(day=calendar.monthrange(value.year, value.month)[1])


@_strict
def add_to_date(value: datetime, _spelled: str, amount: int, unit: str) -> datetime:
    if unit not in ("year", "month"):
        return value + timedelta(**{f"{unit}s": amount})
    year, month = divmod(value.year * 12 + value.month - 1 + amount * (12 if unit == "year" else 1), 12)
    return value.replace(year, month + 1, min(value.day, calendar.monthrange(year, month + 1)[1]))


@_strict
def date_diff(later: datetime, earlier: datetime, spelled: str, unit: str) -> Any:
    if unit not in ("year", "month"):
        return (later - earlier) / timedelta(**{f"{unit}s": 1})
    if later < earlier:
        return -date_diff(earlier, later, spelled, unit)
    into = [it - trunc(it, "", "month") for it in (later, earlier)]
    part = (into[0] - into[1]) / timedelta(days=last_day(later).day)
    return ((later.year - earlier.year) * 12 + later.month - earlier.month + part) / (12 if unit == "year" else 1)
