"""Runs a study: prepares each scenario, then sends its replications to threads or processes."""
