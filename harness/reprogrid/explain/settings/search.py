"""From broad switches to narrow ones, by halves. It runs nothing itself, and what it finds is a candidate."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from reprogrid.bisect import edges
from reprogrid.explain.settings.choices import Choice, Setting
from reprogrid.ledger.causes import Effect
from reprogrid.scenario.model import many
from reprogrid.scenario.switches import Switch
from reprogrid.search.attempts import Tally

T = TypeVar("T")

Candidate = tuple[Setting, ...]  # a setting, and then those to fall back on should it not hold
_PATIENCE = 2  # times that both halves may say nothing, before their names are given up


@dataclass(frozen=True)
class Search:
    effect: Callable[[Setting], Effect]  # asked again about a setting, it answers from memory
    names: Callable[[Switch], Sequence[str]]
    device: str = "cpu"
    # Turning off too much can itself cost time or memory, so then a broad switch rules nothing out.
    is_measured: bool = False
    every_name: bool = True  # or else stop at the first that avoids it

    def candidates(self, switch: Switch, place: tuple[int, ...]) -> Iterator[Candidate]:
        """Of a switch and those under it, the broad ones first."""
        if not switch.serves(self.device):
            return
        if switch.names or switch.names_from:
            effects = yield from self._among_names(switch, place)
        else:
            values = many(switch.values or switch.levels)
            settings = [(Choice(place, (value,), switch),) for value in values]
            first = self._mildest(settings) if switch.levels else self._first(settings)
            if first is not None:
                yield tuple(settings[first:])
            effects = ["gone"] if first is not None else [self.effect(settings[-1])]
        if not self._rules_out(effects):
            for number, narrower in enumerate(switch.narrower):
                yield from self.candidates(narrower, (*place, number))

    def together(self, switches: Sequence[Switch]) -> Iterator[Candidate]:
        """For a program with two faults, which no one switch avoids it."""
        broadest = [
            Choice((number,), many(switch.levels)[-1:] or many(switch.values)[:1], switch)
            for number, switch in enumerate(switches)
            if switch.serves(self.device) and (switch.levels or switch.values)
        ]
        usable = [each for each in broadest if self.effect((each,)) in ("same", "changed")]

        def avoids(choices: Sequence[Choice]) -> bool:
            return self.effect(tuple(sorted(choices, key=lambda each: each.place))) == "gone"

        if usable[1:] and avoids(usable):
            yield (tuple(fewest(usable, avoids)),)

    def _rules_out(self, effects: Sequence[Effect]) -> bool:
        return "unreached" in effects or ("same" in effects and not self.is_measured)

    def _first(self, settings: Sequence[Setting]) -> int | None:
        return next((n for n, setting in enumerate(settings) if self.effect(setting) == "gone"), None)

    def _mildest(self, levels: Sequence[Setting]) -> int | None:
        """The levels are searched as releases are: no change is the bad one, and a workaround is its fix."""
        if self._rules_out([self.effect(levels[-1])]):
            return None
        if self.effect(levels[-1]) != "gone":
            return self._first(levels)
        tallies = [Tally(failed=1), *(Tally() for _ in levels[1:]), Tally(passed=1)]
        known = {"gone": Tally(passed=1), "same": Tally(failed=1)}

        def test(index: int) -> Tally:
            return known.get(self.effect(levels[index - 1]), Tally(other=1))

        return (edges.narrow(0, tallies, test).first_fixed or len(levels)) - 1

    def _among_names(
        self, switch: Switch, place: tuple[int, ...]
    ) -> Generator[Candidate, None, list[Effect]]:
        names = tuple(self.names(switch))
        if not names:
            return []

        def setting(chosen: Sequence[str]) -> Setting:
            return (Choice(place, tuple(name for name in names if name in chosen), switch),)

        def effect(chosen: Sequence[str]) -> Effect:
            return self.effect(setting(chosen))

        is_found = False
        for name in self._singles(names, effect(names), effect, _PATIENCE):
            is_found = True
            yield (setting([name]),)
            if not self.every_name:
                break
        if not is_found and effect(names) == "gone":
            yield (setting(fewest(names, lambda chosen: effect(chosen) == "gone")),)
        return [effect(names)]

    def _singles(
        self, names: Sequence[str], whole: Effect, effect: Callable[[Sequence[str]], Effect], patience: int
    ) -> Iterator[str]:
        """Each name that avoids it alone. `whole` is what came of all these at once, or is inferred."""
        if whole in ("ignored", "not-run") or self._rules_out([whole]) or (whole != "gone" and not patience):
            return
        if len(names) == 1:
            yield from names if effect(names) == "gone" else ()
            return
        first, second = names[: len(names) // 2], names[len(names) // 2 :]
        if (of_first := effect(first)) == "gone":
            yield from self._singles(first, of_first, effect, patience)
            yield from self._singles(second, effect(second), effect, patience)
        elif whole == "gone" and self._rules_out([of_first]):
            yield from self._singles(second, "gone", effect, patience)
        else:
            of_second = effect(second)
            patience -= of_first == of_second == whole
            yield from self._singles(first, of_first, effect, patience)
            yield from self._singles(second, of_second, effect, patience)


def fewest(items: Sequence[T], avoids: Callable[[Sequence[T]], bool], kept: Sequence[T] = ()) -> list[T]:
    """All the items avoid it, with those `kept`. Returns some that still do, and of which none can go."""
    if len(items) == 1:
        return list(items)
    first, second = items[: len(items) // 2], items[len(items) // 2 :]
    for half in (first, second):
        if avoids([*kept, *half]):
            return fewest(half, avoids, kept)
    needed = fewest(first, avoids, [*kept, *second])
    return needed + fewest(second, avoids, [*kept, *needed])
