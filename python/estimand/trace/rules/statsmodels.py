"""The commonest statsmodels calls, on this package's own regressions."""
