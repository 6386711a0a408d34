"""Array functions. They know nothing of classifiers and import nothing from the rest of the package."""
