"""Dates: recognising them in text, and turning them into numbers as R does."""

import numpy as np
import pandas as pd

from twinforest.core.typing import Array

_TIME = r"(?:[T ]\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?\s*(?:[AaPp][Mm]|Z|UTC|[+-]\d\d:?\d\d)?)?"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]*"
_YEAR_FIRST = r"\d{4}[-/]\d{1,2}[-/]\d{1,2}"
_YEAR_LAST = r"\d{1,2}[-/.]\d{1,2}[-/.]\d{4}"
_NAMED_MONTH = rf"\d{{1,2}}[- ]?{_MONTH}[- ]?\d{{4}}|{_MONTH} \d{{1,2}},? \d{{4}}"
_SHORT_YEAR = rf"\d{{1,2}}/\d{{1,2}}/\d\d|\d\d[-.]\d\d[-.]\d\d|\d{{1,2}}[- ]?{_MONTH}[- ]?\d\d"


def holds_dates(series: pd.Series) -> bool:
    if isinstance(series.dtype, pd.CategoricalDtype):
        return False
    return pd.api.types.infer_dtype(series, skipna=True) in ("datetime64", "datetime", "date")


def to_days(dates: pd.Series) -> Array:
    """Days since 1970, as R's `as.numeric` gives for a Date. Times with a zone are taken in UTC."""
    moments = pd.to_datetime(dates, utc=True).dt.tz_localize(None).to_numpy(dtype="datetime64[us]")
    return (moments - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")


def look_like_dates(text: pd.Series) -> pd.Series:
    return _match(text, f"{_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED_MONTH}|{_SHORT_YEAR}")


def parse_dates(text: pd.Series) -> pd.Series | None:
    """The dates, or None unless every value is one and there is only one way to read them all."""
    is_known = text.notna().to_numpy()
    if not (is_known.any() and look_like_dates(text.iloc[[is_known.argmax()]]).all()):
        return None
    codes, distinct = pd.factorize(text)
    spellings = pd.Series(distinct).astype(str).str.strip()
    if _match(spellings, _YEAR_LAST).all():
        dates = _read_day_and_month(spellings)
    elif _match(spellings, f"{_YEAR_FIRST}|{_NAMED_MONTH}").all():
        dates = _read(spellings)
    else:
        return None
    return None if dates is None else pd.Series(dates.array.take(codes, allow_fill=True), text.index, name=text.name)


def _match(text: pd.Series, pattern: str) -> pd.Series:
    return text.astype(str).str.strip().str.fullmatch(f"(?:{pattern}){_TIME}")


def _read(spellings: pd.Series) -> pd.Series | None:
    dates = pd.to_datetime(spellings, format="mixed", errors="coerce", utc=True).dt.tz_localize(None)
    return None if dates.isna().any() else dates


def _read_day_and_month(spellings: pd.Series) -> pd.Series | None:
    """A value such as 31/01/2024 settles the order for its column. With dots, the day comes first."""
    parts = spellings.str.extract(r"(\d+)\D(\d+)\D(\d+)(.*)")
    day_first, month_first = (
        _read(parts[2] + "-" + parts[month] + "-" + parts[1 - month] + parts[3]) if _are_months(parts[month]) else None
        for month in (1, 0)
    )
    if day_first is None or month_first is None:
        return month_first if day_first is None else day_first
    return day_first if day_first.equals(month_first) or spellings.str.match(r"\d+\.").all() else None


def _are_months(text: pd.Series) -> bool:
    return bool(text.astype(int).between(1, 12).all())
