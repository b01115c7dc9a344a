"""Records what a function does to one data set, as a graph that the engine can run.

A function that cannot be recorded faithfully is refused, and runs as Python.
"""
