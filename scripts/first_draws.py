"""Writes the first draws of one replication after another, as 32-bit words, for a test battery.

python scripts/first_draws.py | dieharder -g 200 -a
"""

import itertools
import sys

import numpy as np

from estimand.keys import stream_key
from estimand.trace.graph import Graph, Ref

BATCH = 1 << 16
# One more than a stream has words of state.
DRAWS = 4

graph = Graph()
draw = graph.add("Draw", ("StandardUniform", stream_key(1, "", "model"), 0), (DRAWS, 1))
plan, records = graph.plan([(0, Ref.whole(draw, (DRAWS,)))]), np.empty((BATCH, DRAWS))
for first in itertools.count(0, BATCH):
    plan.evaluate(first, records)
    sys.stdout.buffer.write((records * 2**32).astype(np.uint32).tobytes())
