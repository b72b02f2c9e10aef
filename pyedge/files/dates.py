"""The spellings of one date and time."""

import re
from datetime import date
from functools import lru_cache

from pyedge.files.options import DateOrder

_MONTHS = "jan feb mar|mär|mrz apr may|mai jun jul aug sep oct|okt nov dec|dez".split()  # noqa: SIM905
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*\.?"
_DAY = rf"""\d{{1,4}}[-/.]\ ?\d{{1,2}}[-/.]\ ?\d{{1,4}}
    |\d{{1,4}}(?:st|nd|rd|th)?[-/.\ ]*{_MONTH}[-/,\ ]*\d{{1,4}}
    |{_MONTH}[-/\ ]*\d{{1,2}}(?:st|nd|rd|th)?[-/,\ ]+\d{{2,4}}"""
_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,:]\d+)?)?(?:\s*[ap]\.?m\.?)?"
# Abbreviations that mean one offset everywhere; CST, IST and BST do not.
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "wet": 0, "cet": 1, "cest": 2, "mez": 1, "mesz": 2}
_ZONES |= {"eet": 2, "eest": 3, "edt": -4, "est": -5, "pdt": -7, "pst": -8, "jst": 9}
_OFFSET = rf"(?:utc|gmt)?[-+]\d{{1,2}}(?::?\d\d)?|{'|'.join(_ZONES)}"

STAMP = re.compile(
    rf"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\ )?({_DAY})
    (?:(?:[t_:-]|,?\s+)({_CLOCK}|\d\d[.-]\d\d[.-]\d\d)\s*({_OFFSET})?)?""",
    re.VERBOSE | re.IGNORECASE,
)
CLOCK = re.compile(_CLOCK, re.IGNORECASE)
COMPACT = re.compile(
    r"((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:[T_ ]?([0-2]\d)([0-5]\d)([0-5]\d)?(Z)?)?"
)
_EPOCH = date(1970, 1, 1).toordinal()


def expanded(compact: str) -> str:
    """`20240105T1015` as ISO 8601 with its separators; other text as it is."""
    if not (match := COMPACT.fullmatch(compact)):
        return compact
    return "{}-{}-{} {}:{}:{}".format(*match.groups("00")[:6]) + (match[7] or "")


@lru_cache(maxsize=2**14)
def day_seconds(text: str, order: DateOrder) -> float | None:
    """Unix seconds at the start of a day. `order` matters only where the spelling leaves doubt."""
    numbers = re.findall(r"\d+", text)
    if len(numbers[0]) > 2:
        order = "ymd"
    elif order == "ymd" and len(numbers[-1]) > 2 and len(numbers) == 3:
        return None
    if name := re.search(_MONTH, text, re.IGNORECASE):
        month = next(n for n, start in enumerate(_MONTHS, 1) if re.match(start, name[0], re.I))
        year_first = order == "ymd" and len(numbers[-1]) <= 2
        year, day = map(int, numbers if year_first else numbers[::-1])
    else:
        year, month, day = (int(numbers[order.index(part)]) for part in "ymd")
    if year < 100:
        year += 2000 if year < 70 else 1900
    try:
        return (date(year, month, day).toordinal() - _EPOCH) * 86400.0 if year >= 1900 else None
    except ValueError:
        return None


@lru_cache(maxsize=2**17)
def clock_seconds(text: str) -> float | None:
    hours, minutes, seconds, fraction = (*re.findall(r"\d+", text), "0", "0")[:4]
    hour = int(hours)
    if half := re.search("[ap]", text.lower()):
        if hour > 12:
            return None
        hour = hour % 12 + (12 if half[0] == "p" else 0)
    total = hour * 3600 + int(minutes) * 60 + float(f"{seconds}.{fraction}")
    return total if int(minutes) < 60 and int(seconds) <= 60 and total <= 86400 else None


@lru_cache(maxsize=256)
def offset_seconds(text: str) -> float:
    if match := re.search(r"([-+])(\d{1,2}?):?(\d\d)?$", text):
        return int(f"{match[1]}1") * (int(match[2]) * 3600.0 + int(match[3] or 0) * 60)
    return _ZONES[text.lower()] * 3600.0
