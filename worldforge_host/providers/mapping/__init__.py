"""Fitting a model to an environment: which observation goes to which input, and in what form."""
