"""Judging and choosing estimators: risk, exact answers, large samples, and the ledger."""
