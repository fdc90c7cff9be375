"""The numbers of mainframe records, to and from plain text. Bytes come and go as Latin-1 characters."""

from __future__ import annotations

import re
from decimal import Context, Decimal

_PLUS, _MINUS = "{ABCDEFGHI", "}JKLMNOPQR"
_UNPUNCHED = str.maketrans(_PLUS + _MINUS + "pqrstuvwxy", "0123456789" * 3)


def _zoned(text: str, leading_sign: bool) -> tuple[str, int | None] | None:
    """The signed digits, and how many follow a point if there is one."""
    text = text.lstrip(" ")
    place = 0 if leading_sign else len(text) - 1
    punched = text[place : place + 1]
    minus = bool(punched) and punched in _MINUS + "pqrstuvwxy"
    found = re.fullmatch(
        r"([-+]?)([0-9]*)(\.[0-9]*)?([-+]?)", text[:place] + punched.translate(_UNPUNCHED) + text[place + 1 :]
    )
    if not found or not (digits := found[2] + (found[3] or "")[1:]):
        return None
    return "-" * (minus or "-" in found[1] + found[4]) + digits, len(found[3]) - 1 if found[3] else None


def read(raw: str, storage: str, width: int, scale: int, ebcdic: bool) -> str | None:
    """What is no number is NULL."""
    data = raw.encode("latin-1")
    if len(data) != width:
        return None
    if storage.endswith("binary"):
        digits = str(int.from_bytes(data, "big", signed=storage.startswith("signed")))
    elif storage.endswith("packed"):
        digits, sign = data.hex()[:-1], data.hex()[-1]
        if not digits.isdigit() or sign.isdigit():
            return None
        digits = "-" * (sign in "bd") + digits
    elif found := _zoned(data.decode("cp037") if ebcdic else raw, storage.startswith("leading")):
        digits, scale = found[0], scale if found[1] is None else found[1]
    else:
        return None
    return f"{Decimal(int(digits)).scaleb(-scale, Context(prec=100)):f}"


def write(text: str | None, storage: str, width: int, ebcdic: bool) -> str:
    """A record has no way to say NULL, so that is zero."""
    n, signed = int((text or "0").replace(".", "")), storage.startswith(("signed", "leading"))
    if storage.endswith("packed"):
        return bytes.fromhex(f"{abs(n):0{2 * width - 1}}" + ("cd"[n < 0] if signed else "f")).decode("latin-1")
    digits = f"{abs(n):0{width}}"
    if signed:
        digits = digits[:-1] + (_MINUS if n < 0 else _PLUS)[int(digits[-1])]
    return digits.encode("cp037").decode("latin-1") if ebcdic else digits
