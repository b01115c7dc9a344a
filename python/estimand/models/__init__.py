"""Likelihood models, and a catalogue of ready ones such as `es.models.gamma`."""

from estimand.models.catalogue import (
    ar1,
    bernoulli,
    binomial,
    exponential,
    gamma,
    linear_regression,
    logistic_regression,
    normal,
    normal_mixture,
    poisson,
    uniform,
)

__all__ = [
    "ar1", "bernoulli", "binomial", "exponential", "gamma", "linear_regression",
    "logistic_regression", "normal", "normal_mixture", "poisson", "uniform",
]  # fmt: skip
