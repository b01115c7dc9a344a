"""What each function of NumPy, SciPy, pandas and Python does to traced values, by subject.

A rule is called only when some argument depends on the data. Most are plain NumPy over a few
primitives. An argument that a rule does not take raises `TypeError`, which sends the function to
Python.
"""
