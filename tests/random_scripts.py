"""Seeded scripts that compute a number in roundabout ways, and end by raising it."""

import random

NAMES = ("a", "b", "x", "total", "result", "items")


class _Writer:
    def __init__(self, seed):
        self.random, self.functions, self.objects = random.Random(seed), [], []

    def value(self, names, depth=2):
        pick, inner = self.random.choice, lambda more=(): self.value([*names, *more], depth - 1)
        forms = [lambda: pick(names) if names else "3", lambda: str(self.random.randint(0, 9))]
        if depth:
            forms += [
                lambda: f"({inner()} {pick('+-*')} {inner()})",
                lambda: f"({inner()} if {inner()} > 4 else {inner()})",
                lambda: f"sum([{inner(['x'])} for x in range(3)])",
                lambda: f"(lambda b: {inner(['b'])})({inner()})",
                lambda: f"max({inner()}, {inner()}, key=abs)",
                lambda: f"int(np.sum(np.arange(6).reshape(2, 3) * ({inner()} % 5)))",
                lambda: f"int(la.norm([3, 4]) + {inner()} % 7)",
            ]
            forms += [
                lambda f=f: f"{f}({inner()}{pick(['', ', ' + inner(), ', b=' + inner()])})"
                for f in self.functions
            ] * 2
            forms += [lambda o=o: pick([f"{o}({inner()})", f"{o}.step", f"{o}.twice"]) for o in self.objects]
        return pick(forms)()

    def block(self, names, length, *, returns=False, depth=1):
        lines = []
        for _ in range(length):
            form, target = self.random.randrange(8 if depth else 4), self.random.choice(NAMES[:5])
            if form < 2 or not names:
                lines.append(f"{target} = {self.value(names)} % 97")
                names = [*names, target]
            elif form == 2:
                lines.append(f"print({self.value(names)})")
            elif form == 3:
                lines.append(f"{target}, other = {self.value(names, 1)}, {self.value(names, 1)}")
                names = [*names, target, "other"]
            else:
                head = [f"if {self.value(names, 1)} % 2:", "for i in range(3):", "with nullcontext():"][
                    form % 3
                ]
                inner = [f"{self.random.choice(names)} += {self.value(names, 1)}"]
                inner += self.block(names, 1, depth=0)[0]
                inner += [f"return {self.value(names, 1)}"] * (returns and self.random.random() < 0.4)
                lines += [head, *_indented(inner)]
        return lines, names

    def script(self):
        lines = [
            "import numpy as np",
            "import numpy",
            "import numpy.linalg as la",
            "from contextlib import nullcontext",
        ]
        for number in range(self.random.randint(1, 3)):
            body, names = self.block(["a", "b"], self.random.randint(0, 3), returns=True)
            lines += ["@(lambda f: f)"] * (self.random.random() < 0.2)
            lines += [f"def f{number}(a: int, b=2):", *_indented([*body, f"return {self.value(names)} % 89"])]
            self.functions.append(f"f{number}")
        lines += [
            "class Base:",
            "    def __init__(self, step):",
            "        self.step = step",
            "class Counter(Base):",
            "    def __init__(self, step):",
            "        super().__init__(step + 1)",
            "    @property",
            "    def twice(self):",
            "        return self.step * 2",
            "    def __call__(self, x):",
            f"        return (self.step + {self.value(['x'], 1)}) % 83",
        ]
        start = [f"counter = Counter({self.value([], 1)})", "total = int(numpy.ones(8).sum())"]
        self.objects.append("counter")
        body, names = self.block(["total"], self.random.randint(2, 5))
        last = f"sdk.sort(np.full(4 + ({self.value(names)} + {names[-1]}) % 50, 1.5))"
        end = self.random.choice([[last], ["for turn in range(4):", "    if turn == 2:", f"        {last}"]])
        lines += ["def main():", *_indented([*start, *body, *end, "print('done')"])]
        return "\n".join(["import sdk", *lines, "if __name__ == '__main__':", "    main()", ""])


def _indented(lines):
    return [f"    {line}" for line in lines]


def random_script(seed):
    return _Writer(seed).script()
