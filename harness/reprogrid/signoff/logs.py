"""What a command printed on each build, kept outside the project unless the user names a folder."""

import secrets
from collections.abc import Callable, Sequence
from pathlib import Path

from reprogrid.ledger.write import RunWriter
from reprogrid.signoff.result import Side
from reprogrid.support import cache
from reprogrid.support.remedies import typed
from reprogrid.verdict.behaviour import Behaviour

_EXCERPT = 3000


class Logs:
    def __init__(self, results: Path | None, scrub: Callable[[str], str]) -> None:
        self.scrub = scrub
        self.are_wanted = results is not None
        self._is_cached = results is None
        self._folder = (
            RunWriter(results).folder / "logs"
            if results
            else cache.area("workloads") / f"logs-{secrets.token_hex(8)}"
        )

    def side(self, role: str, runs: Sequence[Behaviour], *, with_excerpt: bool) -> Side:
        """Shows the first run, which is a whole one."""
        whole = [each for each in runs if not each.only_tests]
        log = self.scrub(whole[0].observation.log) if self.are_wanted or with_excerpt else ""
        return Side(
            verdict=whole[0].verdict,
            attempts=len(whole),
            failed=sum(each.verdict != "pass" for each in whole),
            summary=self.scrub(whole[0].summary),
            excerpt=log[-_EXCERPT:] if with_excerpt else "",
            log=self._write(role, log) if log else None,
        )

    def _write(self, role: str, log: str) -> str:
        if self._is_cached:
            cache.entry(self._folder, bool, lambda _: True)
        self._folder.mkdir(parents=True, exist_ok=True)
        (file := self._folder / f"{role}.log").write_text(log, encoding="utf-8", errors="replace")
        return typed(file.absolute())
