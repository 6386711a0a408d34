"""Class-conditional models: the contracts in ``base``, then one module or package for each model."""
