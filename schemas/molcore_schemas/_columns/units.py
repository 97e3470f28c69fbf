"""Numbers that carry their unit: percentages, amounts of money, and durations."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter

import regex

SECONDS = "seconds"
# ISO 4217, without the codes that are also everyday words.
_CODES = """
AED AFN AMD AOA ARS AUD AZN BAM BBD BDT BGN BHD BIF BND BOB BRL BSD BWP BYN BZD CAD CDF CHF CLP CNY
COP CRC CVE CZK DJF DKK DOP DZD EGP ETB EUR FJD GBP GEL GHS GMD GNF GTQ GYD HKD HNL HRK HTG HUF IDR
ILS INR IQD IRR ISK JMD JOD JPY KES KGS KHR KRW KWD KZT LAK LBP LKR LRD LSL LYD MAD MDL MGA MKD MMK
MNT MOP MRU MUR MVR MWK MXN MYR MZN NAD NGN NIO NOK NPR NZD OMR PAB PEN PGK PHP PKR PLN PYG QAR RMB
RON RSD RUB RWF SAR SCR SDG SEK SGD SLE SRD SSP SYP SZL THB TJS TMT TND TRY TTD TWD TZS UAH UGX USD
UYU UZS VES VND XAF XCD XOF XPF YER ZAR ZMW
"""
_WORDS = r"Rs\.?|Rp\.?|RM|[Kk]r\.?|Fr\.|S/\.?|z\u0142|K\u010d|Ft|lei|TL"
_WORDS += r"|\u0440\u0443\u0431\.?|[\u5143\u5186\uc6d0]"  # roubles, yuan, yen and won
_CURRENCY = rf"[A-Z]{{0,3}}\p{{Sc}}|{'|'.join(_CODES.split())}|{_WORDS}"
_AMOUNT = r"[.,]?[0-9](?:[0-9.,' ]*[0-9])?"
_MONEY = regex.compile(
    rf"(?P<sign>[-+]?)(?:(?P<unit>{_CURRENCY}|R(?= )) ?(?P<n>-?{_AMOUNT})"
    rf"|(?P<n>{_AMOUNT}) ?(?P<unit>{_CURRENCY}|%))"
)
_SAME_CURRENCY = {"USD": "$", "US$": "$", "EUR": "\u20ac", "GBP": "\xa3", "JPY": "\xa5"}
_SAME_CURRENCY |= dict.fromkeys(["INR", "Rs", "Rs."], "\u20b9")
_N = r"\d+(?:\.\d+)?"
_CLOCK = r"(?P<h>\d+):(?P<m>[0-5]\d):(?P<s>[0-5]\d(?:\.\d+)?)"
# As pandas, Python and PostgreSQL write them; as ISO 8601 does; and as people do.
_DURATIONS = [
    re.compile(rf"(?P<d>-?\d+) days?(?:,? \+?{_CLOCK})?"),
    re.compile(rf"(?P<sign>-)?{_CLOCK}"),
    re.compile(
        rf"(?P<sign>-)?P(?=.*\d)(?:(?P<d>{_N})D)?(?:T(?:(?P<h>{_N})H)?(?:(?P<m>{_N})M)?(?:(?P<s>{_N})S)?)?"
    ),
    re.compile(
        rf"(?=.*(?:[a-z] ?\d|min|sec|hr|hour|h$))(?:(?P<d>{_N}) ?d(?:ays?)? ?)?"
        rf"(?:(?P<h>{_N}) ?h(?:ou)?r?s? ?)?"
        rf"(?:(?P<m>{_N}) ?m(?:in(?:ute)?s?)? ?)?(?:(?P<s>{_N}) ?s(?:ec(?:ond)?s?)?)?"
    ),
]
_SECONDS_IN = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}


def split_unit(text: str) -> tuple[str | float, str | None]:
    """The text of an amount with its currency or "%", or a duration in `SECONDS`.

    Any other text is returned as it is, with None.
    """
    if text.lstrip("-").replace(".", "").isdecimal():
        return text, None
    plain = unicodedata.normalize("NFKC", text[:100]).replace("\u2212", "-")
    if money := _MONEY.fullmatch(plain):
        return money["sign"] + money["n"], _SAME_CURRENCY.get(money["unit"], money["unit"])
    for form in _DURATIONS:
        if match := form.fullmatch(plain):
            parts = match.groupdict()
            seconds = sum(float(parts.get(key) or 0) * n for key, n in _SECONDS_IN.items())
            return -seconds if parts.get("sign") else seconds, SECONDS
    return text, None


def unit_of(texts: list[str], least: float = 0.5, clocks: bool = True) -> str | None:
    """The commonest unit, if more than the share `least` of the texts have one.

    Unless `clocks`, durations count only if some of them cannot be times of day.
    """
    units = Counter(unit for text in texts if (unit := split_unit(text)[1]))
    if units.total() <= least * len(texts):
        return None
    unit = units.most_common(1)[0][0]
    if unit == SECONDS and not clocks:
        timed = [text for text in texts if split_unit(text)[1]]
        return None if all(re.match(r"([01]?\d|2[0-3]):|24:00:00", t) for t in timed) else unit
    return unit
