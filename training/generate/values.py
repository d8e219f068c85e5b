"""Values with a format, as each locale and each system writes them."""

import random
import re
from datetime import date
from functools import cache

import phonenumbers
from babel.dates import get_date_format, get_month_names
from babel.numbers import get_decimal_symbol

from training.generate.pen import Pen

_NO_DATES = (date(1900, 1, 1), date(1970, 1, 1), date(9999, 12, 31), date(1899, 12, 30))
_FIELDS = {"yyyy": "{y}", "yy": "{yy:02}", "y": "{y}", "MMMM": "{name}", "MMM": "{short}", "MM": "{m:02}"}
_FIELDS |= {"M": "{m}", "dd": "{d:02}", "d": "{d}"}
_LEVELS = {"DE": "de", "FR": "fr", "GB": "co.uk", "US": "com"}


@cache
def _date_shapes(locale: str) -> tuple[str, ...]:
    """The locale's own orders and separators, and those of computers."""
    own = []
    for length in ("short", "short", "medium", "long"):
        shape = re.sub("'", "", get_date_format(length, locale).pattern)
        own.append(re.sub(r"(?<![a-z])d+(?![a-z])|y+|M+", lambda found: _FIELDS[found[0]], shape))
    padded = own[0].replace("{yy:02}", "{y}").replace("{d}", "{d:02}").replace("{m}", "{m:02}")
    return (
        *own,
        padded,
        padded,
        *["{y}-{m:02}-{d:02}"] * 4,
        "{y}{m:02}{d:02}",
        "{d}-{short}-{y}",
        "{y}-{m:02}-{d:02} 00:00:00",
    )


@cache
def _months(locale: str, width: str) -> dict[int, str]:
    return dict(get_month_names(width, locale=locale))  # type: ignore[arg-type]


def write_date(day: date, locale: str, pen: Pen) -> str:
    if pen.does("no date", 0.015):
        day = pen.prefers("no date", _NO_DATES)
    elif pen.does("year only", 0.015):
        day = day.replace(month=1, day=1)
        if pen.rng.random() < 0.5:
            return str(day.year)
    elif day.day <= 12 and pen.does("day for month", 0.02):
        day = day.replace(month=day.day, day=day.month)
    name, short = (_months(locale, width)[day.month] for width in ("wide", "abbreviated"))
    shape = pen.prefers("date", _date_shapes(locale))
    return shape.format(y=day.year, yy=day.year % 100, m=day.month, d=day.day, name=name, short=short)


@cache
def _phone_shapes(locale: str) -> tuple[int, tuple[str, ...]]:
    """How many digits a number has, and ways to write them."""
    example = phonenumbers.example_number_for_type(locale[-2:], phonenumbers.PhoneNumberType.MOBILE)
    assert example
    digits, shapes = len(str(example.national_number)), []
    for style in (phonenumbers.PhoneNumberFormat.NATIONAL, phonenumbers.PhoneNumberFormat.INTERNATIONAL):
        shapes.append(re.sub(r"\d", "}{", phonenumbers.format_number(example, style)[::-1], count=digits)[::-1])
    home, abroad = shapes
    bare, dotted = (
        re.sub(r"\W+(?<![{}])", glue, home.replace("{}", "_")).strip(".").replace("_", "{}") for glue in ("", ".")
    )
    whole = f"{example.country_code}" + "{}" * digits
    return digits, (
        home,
        home,
        home,
        bare,
        dotted,
        abroad,
        f"+{whole}",
        f"+{whole}",
        abroad.replace("+", "00"),
        abroad[1:],
    )


def phone_digits(locale: str) -> int:
    return _phone_shapes(locale)[0]


def write_phone(digits: str, locale: str, pen: Pen) -> str:
    if pen.does("no area code", 0.02):
        return f"{digits[-7:-4]}-{digits[-4:]}"
    text = pen.prefers("phone", _phone_shapes(locale)[1]).format(*digits)
    return f"{text} ext. {pen.rng.randint(1, 400)}" if pen.does("extension", 0.01) else text


def domain(name: str, locale: str, rng: random.Random) -> str:
    level = rng.choice(("com", "com", "org", "net", _LEVELS.get(locale[-2:], locale[-2:].lower())))
    return f"{re.sub('[^a-z0-9]+', rng.choice(('', '', '-')), name.lower()).strip('-') or 'site'}.{level}"


def write_email(address: str, pen: Pen) -> str:
    if pen.does("tag", 0.06):
        address = address.replace("@", f"+{pen.rng.choice(('news', 'orders', 'spam', '2', 'web'))}@")
    return f"mailto:{address}" if pen.does("mailto", 0.005) else address


def write_url(site: str, pen: Pen) -> str:
    start = pen.prefers("scheme", ("", "www.", "http://", "https://", "https://www.", "http://www."))
    return (
        start
        + site
        + ("/contact" if "/" not in site and pen.does("page", 0.04) else pen.prefers("slash", ("", "", "/")))
    )


@cache
def _decimal_mark(locale: str) -> str:
    return get_decimal_symbol(locale)


def write_amount(value: float, locale: str, pen: Pen) -> str:
    text = pen.prefers("amount", ("{:.2f}", "{:.2f}", "${:,.2f}", "{:,.2f}", "{:,.2f} €")).format(value)
    return (
        text.translate(str.maketrans(".,", ",."))
        if _decimal_mark(locale) == "," and pen.prefers("comma", (0, 1))
        else text
    )
