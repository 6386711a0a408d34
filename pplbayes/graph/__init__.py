"""What is derived from a PyMC model. Only ``definition`` may be imported without importing PyMC."""
