"""What happened in the replications that ran as Python."""

from collections import Counter
from dataclasses import dataclass, field

# Messages that hold a data value are all different, and memory must not grow with `reps`.
MOST_MESSAGES = 100
OTHER = "(other messages)"


@dataclass
class Log:
    # By (function, "error" or "warning", message): how many replications, and the first.
    messages: dict[tuple[str, str, str], tuple[int, int]] = field(default_factory=dict)
    # How many replications each function ran as Python.
    interpreted: Counter[str] = field(default_factory=Counter)
    _distinct: Counter[tuple[str, str]] = field(default_factory=Counter)

    def add(self, function: str, kind: str, message: str, replication: int, count: int = 1) -> None:
        if (function, kind, message) not in self.messages:
            self._distinct[function, kind] += 1
            message = message if self._distinct[function, kind] <= MOST_MESSAGES else OTHER
        before, first = self.messages.get((function, kind, message), (0, replication))
        self.messages[function, kind, message] = (before + count, min(first, replication))

    def absorb(self, other: "Log") -> None:
        self.interpreted.update(other.interpreted)
        for key, (count, replication) in other.messages.items():
            self.add(*key, replication, count)
