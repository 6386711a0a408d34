"""Compiled twins of the sums in ``counts``, which read a CSR matrix once where NumPy reads it many times.

Importing this module loads numba, so only large inputs do.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from pplbayes.kernels.blocks import Floats, Positions

type Integers = NDArray[np.integer]

_OPTIONS: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy"}
_WAITING_NUMBERS = 2048
_BITS_OF_ROOT_HALF = int(np.sqrt(0.5).view(np.int64))
_ARTANH = tuple(2 / (2 * power + 1) for power in range(9, -1, -1))
_STIRLING = (-691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)


@njit(**_OPTIONS)
def tally(
    numbers: Floats,
    columns: Integers,
    starts: Integers,
    y: Positions,
    weights: Floats,
    multipliers: Floats,
    n_classes: int,
) -> tuple[Floats, Floats, Floats]:
    sums, totals, keys = np.zeros((n_classes, len(multipliers))), np.empty(len(y)), np.empty(len(y))
    for row in range(len(y)):
        own, weight, total, key = sums[y[row]], weights[row], 0.0, 0.0
        # Unsigned positions spare numba its check for negative ones.
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            count, column = numbers[entry], np.uint64(columns[entry])
            own[column] += weight * count
            total += count
            key += count * multipliers[column]
        totals[row], keys[row] = total, key
    return sums, totals, keys


@njit(**_OPTIONS)
def multiset_sums(
    numbers: Floats, columns: Integers, starts: Integers, table: Floats
) -> tuple[Floats, Floats, Positions, Positions]:
    """What a ``table[count, column, component]`` holds; the totals; and the other entries with their rows."""
    n_rows, depth, size = len(starts) - 1, len(table) - 1, table.shape[2]
    sums, totals = np.empty((n_rows, size)), np.empty(n_rows)
    rest, rest_rows, n_rest = np.empty(len(numbers), np.intp), np.empty(len(numbers), np.intp), 0
    flat, places = table.ravel(), np.empty(np.diff(starts).max(), np.uint64)
    for row in range(n_rows):
        total, found = 0.0, np.uint64(0)
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            count = numbers[entry]
            total += count
            whole = int(min(count, depth))
            if whole == count:
                places[found] = (whole * table.shape[1] + columns[entry]) * size
                found += np.uint64(1)
            else:
                rest[n_rest], rest_rows[n_rest] = entry, row
                n_rest += 1
        totals[row] = total
        for component in range(0, size, 2):  # two at a time, so that both sums stay in registers
            first, second = np.uint64(component), np.uint64(min(component + 1, size - 1))
            one, other = 0.0, 0.0
            for position in range(found):
                one += flat[places[position] + first]
                other += flat[places[position] + second]
            sums[row, first], sums[row, second] = one, other
    return sums, totals, rest[:n_rest], rest_rows[:n_rest]


@njit(**_OPTIONS)
def add_multisets(
    sums: Floats, rows: Positions, columns: Integers, counts: Floats, kinds: Floats, log_gamma: Floats
) -> None:
    """Add log_multisets(kinds[column], count) to each entry's row."""
    size = kinds.shape[1]
    room = max(1, _WAITING_NUMBERS // (size + 1))
    waiting = np.ones((room, size + 1))
    for first in range(0, len(rows), room):
        length = min(room, len(rows) - first)
        for place in range(length):
            column, count = columns[first + place], counts[first + place]
            for component in range(size):
                waiting[place, component] = kinds[column, component] + count
            waiting[place, size] = count + 1
        log_gamma_in_place(waiting[:length].ravel())
        for place in range(length):
            row, column, log_factorial = rows[first + place], columns[first + place], waiting[place, size]
            for component in range(size):
                sums[row, component] += (
                    waiting[place, component] - log_gamma[column, component] - log_factorial
                )


@njit(**_OPTIONS, fastmath={"contract"})
def log_gamma_in_place(numbers: Floats) -> None:
    """Stirling's series at z + 8, for 1e-300 < z < 1e30. It calls no library, so the loop vectorises."""
    for position in range(len(numbers)):
        z = numbers[position]
        outer, shifted = z * (z + 7), z + 8
        inverse, series = 1 / shifted, 0.0
        for coefficient in _STIRLING:
            series = series * inverse * inverse + coefficient
        stirling = (shifted - 0.5) * _log(shifted) - shifted + 0.5 * np.log(2 * np.pi) + series * inverse
        numbers[position] = stirling - _log(outer * (outer + 6) * (outer + 10) * (outer + 12))


@njit(**_OPTIONS, fastmath={"contract"}, inline="always")
def _log(number: float) -> float:
    """With number = m 2**e and m near 1, this is e log 2 + 2 artanh((m - 1) / (m + 1))."""
    bits = np.float64(number).view(np.int64)
    exponent = (bits - _BITS_OF_ROOT_HALF) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    ratio, series = (mantissa - 1) / (mantissa + 1), 0.0
    for coefficient in _ARTANH:
        series = series * ratio * ratio + coefficient
    return exponent * np.log(2.0) + series * ratio


@njit(**_OPTIONS)
def power_sums(numbers: Floats, columns: Integers, starts: Integers, table: Floats) -> tuple[Floats, Floats]:
    """Σ x table[column] - log x!, and the totals."""
    n_rows, size = len(starts) - 1, table.shape[1]
    sums, totals, log_factorials = np.empty((n_rows, size)), np.empty(n_rows), numbers + 1
    log_gamma_in_place(log_factorials)
    for row in range(n_rows):
        start, stop = np.uint64(starts[row]), np.uint64(starts[row + 1])
        for component in range(0, size, 2):
            first, second = np.uint64(component), np.uint64(min(component + 1, size - 1))
            one, other, total, log_factorial = 0.0, 0.0, 0.0, 0.0
            for entry in range(start, stop):
                count, column = numbers[entry], np.uint64(columns[entry])
                one += count * table[column, first]
                other += count * table[column, second]
                total += count
                log_factorial += log_factorials[entry]
            sums[row, first], sums[row, second], totals[row] = (
                one - log_factorial,
                other - log_factorial,
                total,
            )
    return sums, totals
