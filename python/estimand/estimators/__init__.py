"""Estimators that work on real data and, traced, inside a study.

Each is written once, in NumPy that the tracer can follow. So nothing here tests the truth of an
array or writes into one; `require` and the helpers of `trace.iterate` take the place of `if` and
`while`.
"""
