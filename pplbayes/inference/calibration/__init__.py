"""Repair the confidence of a wrong model: P(class | row) ∝ P(class) Π p(row[factor] | class) ** weight[factor]."""
