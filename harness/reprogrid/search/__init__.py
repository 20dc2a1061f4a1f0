"""What every search shares: the oracle, and its rules for flaky failures, hangs and slowdowns."""
