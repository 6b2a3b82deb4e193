"""A raw table of made-up loans, for `generate`."""

import io

import numpy as np
import pyarrow as pa
from pyarrow import csv
from scipy.special import expit

from stream_clf.kernels.rows import Array
from stream_clf.location import Location, PathLike

_BLOCK_ROWS = 100_000
_FIRST_DAY, _DAYS = np.datetime64("2021-01-01"), 1461
_PURPOSES = {"car": -0.3, "house": -0.1, "debts": 0.3, "travel": 0.1, "business": 0.4}


def write_loans(path: PathLike, n_rows: int, seed: int = 0) -> int:
    """Write four years of loans as CSV, in the order of their dates. Returns the file's size."""
    random = np.random.default_rng(seed)
    with Location.of(path).replacing() as file:
        size = 0
        for start in range(0, n_rows, _BLOCK_ROWS):
            numbers = np.arange(start, min(start + _BLOCK_ROWS, n_rows))
            text, options = io.BytesIO(), csv.WriteOptions(include_header=not start)
            csv.write_csv(_loans(numbers, n_rows, random), text, options)
            size += file.write(text.getvalue().replace(b'"', b""))  # Arrow quotes all text
        return size


def _loans(numbers: Array, n_rows: int, random: np.random.Generator) -> pa.Table:
    """The log-odds of default have curves, a step, a pair of columns and a recession."""
    n, day = len(numbers), numbers * _DAYS // n_rows
    age = 18 + random.beta(2, 3, n) * 62
    income = random.lognormal(10.6, 0.5, n)
    amount = random.lognormal(9.2, 0.6, n)
    card_use = 100 * random.beta(1.2, 1.8, n)
    purpose = random.choice(len(_PURPOSES), n, p=[0.3, 0.2, 0.25, 0.1, 0.15])
    rents, undeclared = random.random((2, n)) < [[0.45], [0.06]]
    in_recession = (day >= 0.4 * _DAYS) & (day < 0.6 * _DAYS)
    purposes = np.array([*_PURPOSES])[purpose]
    log_odds = (
        -3.2
        + ((age - 46) / 18) ** 2
        + np.where(undeclared, 0.8, -1.1 * np.log(income / 40_000))
        + 1.6 * expit((card_use - 72) / 3)
        + np.log(amount / 10_000) * np.where(rents, 1.4, 0.1)
        + np.array([*_PURPOSES.values()])[purpose]
        + in_recession * np.where(purposes == "business", 2.5, 0.8)
    )
    columns = {
        "id": numbers + 1,
        "issued": _FIRST_DAY + day,
        "age": age.astype(int),
        "income": pa.array(income.round(-2).astype(int), mask=undeclared),
        "amount": amount.round(-2).astype(int),
        "card_use": card_use.astype(int),
        "purpose": purposes,
        "home": np.where(rents, "rented", "owned"),
        "defaulted": np.where(random.random(n) < expit(log_odds), "yes", "no"),
    }
    return pa.table(columns)
