"""Every way that users' code draws random numbers, led to a study's keyed streams."""
