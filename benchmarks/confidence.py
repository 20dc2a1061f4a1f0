"""How often a bisection of a flaky failure is wrong, beside how often it says that it may be."""

from _flaky_windows import score
from _timing import table

WINDOWS = 2500
RATES = [(0.9, 1), (0.7, 1), (0.5, 1), (0.3, 1), (0.2, 1), (0.1, 1), (0.05, 1), (1, 2), (0.4, 2), (1, 10)]

rows = []
for rate, spread in RATES:
    found = score(rate, WINDOWS, spread)
    name = f"{rate:.0%}" if spread == 1 else f"{rate / spread:.0%} to {rate:.0%}, by release"
    rows.append([name, found.wrong, f"{found.promised:.1f}", found.attempts // WINDOWS])
table(["Failure rate", f"Wrong, of {WINDOWS:,}", "Stated", "Attempts each"], *rows)
