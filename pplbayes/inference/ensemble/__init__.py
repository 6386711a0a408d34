"""Several calibrated candidates, averaged by how well each predicts held-out classes."""
