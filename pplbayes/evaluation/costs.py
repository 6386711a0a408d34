"""How the decisions' cost depends on the loss that was assumed."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pplbayes.decision import Loss
from pplbayes.decision.labels import plain
from pplbayes.evaluation.arms import Key
from pplbayes.evaluation.metrics import Scores

_FACTORS = np.geomspace(1 / 20, 20, 31)


@dataclass(frozen=True, eq=False)
class CostSweep:
    """``relative_cost`` has a row for each ratio of ``varied`` to ``fixed``, and a column for each arm."""

    relative_cost: pd.DataFrame
    stated_ratio: float
    varied: str
    fixed: str


def cost_sweep(scores: dict[Key, Scores]) -> CostSweep | None:
    """Scale the dearest mistake, let every arm decide again, and divide by the best constant action's cost.

    Costs are counted above each class's cheapest action, so that gains and fixed costs drop out.
    ``None`` if the loss has no two costs to set against each other.
    """
    cases = next(iter(scores.values()))
    loss = cases.loss
    regret = loss.costs - loss.costs.min(axis=-1, keepdims=True)
    typical = regret.mean(axis=0) if loss.per_row else regret
    dearest = np.isclose(typical, typical.max(), atol=0)
    if not (typical * ~dearest).any():  # all mistakes cost the same, so one class's are set against the rest
        dearest &= (np.arange(len(dearest)) == dearest.any(axis=1).argmax())[:, None]
    others = typical * ~dearest
    if not others.any():
        return None

    parts = [Loss(part, loss.classes, loss.actions) for part in (regret * ~dearest, regret * dearest)]
    kept, scaled = (Scores(cases.proba, cases.y, cases.weights, part).costs for part in parts)
    constant = np.array([(cases.weights @ (kept + factor * scaled)).min() for factor in _FACTORS])
    rows, columns = np.arange(len(kept)), {}
    for key, arm in scores.items():
        kept_risk, scaled_risk = (part.risks(arm.proba) for part in parts)
        incurred = []
        for factor in _FACTORS:
            chosen = Loss.least(kept_risk + factor * scaled_risk)
            incurred.append(cases.weights @ (kept[rows, chosen] + factor * scaled[rows, chosen]))
        columns[key] = np.array(incurred) / np.where(constant > 0, constant, np.nan)
    stated = float(typical.max() / others.max())
    table = pd.DataFrame(columns, pd.Index(stated * _FACTORS, name="cost_ratio"))
    return CostSweep(table, stated, _in_words(dearest, loss), _in_words(others == others.max(), loss))


def _in_words(cells: NDArray[np.bool_], loss: Loss) -> str:
    trues, chosen = (np.unique(positions) for positions in np.nonzero(cells))
    true, action = plain(loss.classes)[trues[0]], plain(loss.actions)[chosen[0]]
    if len(chosen) == 1:
        return f"choosing {action!r}" + (f" when the class is {true!r}" if len(trues) == 1 else "")
    return f"a mistake on {true!r}" if len(trues) == 1 else "a mistake"
