"""Monotone changes of each numeric column that can make its classes look more Gaussian."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import boxcox1p

from pplbayes.data.labelled import Labelled
from pplbayes.data.scaling import column_moments
from pplbayes.data.table import Table
from pplbayes.kernels.blocks import Floats, Positions

_POWERS = np.linspace(-1, 3, 17)
_POWER_PRECISION = 4.0  # of a normal prior around 1, which is no warp
_MOST_ROWS = 2000
_FARTHEST = 1e6  # standard deviations


@dataclass(frozen=True, eq=False)
class Warp:
    """For the columns at ``positions``, ``"log"`` is log(max(x, center)), and ``"power"`` is Yeo and Johnson's
    transform of (x - center) / scale. No Jacobian is needed: it would be the same for every class.
    """

    name: str
    positions: Positions
    center: Floats
    scale: Floats
    power: Floats

    def __call__(self, rows: Table) -> Table:
        if not len(self.positions):
            return rows
        values = rows.dense().copy()
        cells = values[:, self.positions]
        if self.name == "log":
            values[:, self.positions] = np.log(np.maximum(cells, self.center))
        else:
            values[:, self.positions] = _yeo_johnson((cells - self.center) / self.scale, self.power)
        return Table(values, rows.columns, rows.named, rows.categories)

    def of(self, data: Labelled) -> Labelled:
        return replace(data, rows=self(data.rows))


NO_WARP = Warp("", np.arange(0), np.empty(0), np.empty(0), np.empty(0))


def find_warps(data: Labelled, numeric: Positions) -> list[Warp]:
    """No warp; logarithms of the positive columns; and the power that makes each column's classes most normal."""
    if not len(numeric):
        return [NO_WARP]
    own = data.select(numeric)
    center, scale = column_moments(own)
    least = np.fmin.reduce(own.rows.dense(), axis=0)
    varies, is_positive = scale > 0, (least > 0) & (scale > 0)
    some = own.take(np.linspace(0, len(own) - 1, min(len(own), _MOST_ROWS), dtype=int))
    z = (some.rows.dense()[:, varies] - center[varies]) / scale[varies]
    power = _POWERS[np.argmax([_normality(z, some, power) for power in _POWERS], axis=0)]
    warps = [
        Warp("log", numeric[is_positive], least[is_positive] / 2, np.empty(0), np.empty(0)),
        Warp("power", numeric[varies], center[varies], scale[varies], power),
    ]
    return [NO_WARP, *(warp for warp in warps if len(warp.positions))]


def _normality(z: Floats, data: Labelled, power: float) -> Floats:
    """Each column's log posterior of the power, if the classes are normal with one variance after it."""
    weights, z = data.weights[:, None] * ~np.isnan(z), np.nan_to_num(z)
    warped, members = _yeo_johnson(z, np.full(z.shape[1], power)), np.eye(len(data.classes))[data.y]
    means = members.T @ (weights * warped) / np.maximum(members.T @ weights, 1e-300)
    total = np.maximum(weights.sum(axis=0), 1e-300)
    variance = (weights * (warped - means[data.y]) ** 2).sum(axis=0) / total
    log_jacobian = (power - 1) * (weights * np.sign(z) * np.log1p(np.abs(z))).sum(axis=0)
    return log_jacobian - total / 2 * np.log(variance + 1e-9) - _POWER_PRECISION / 2 * (power - 1) ** 2


def _yeo_johnson(z: Floats, power: Floats) -> Floats:
    return np.sign(z) * boxcox1p(np.abs(z).clip(max=_FARTHEST), np.where(z < 0, 2 - power, power))
