"""The surrogate ranker: its likelihoods, its fit, and its non-linear form."""
