"""The command lines of a report, without their prompts and their output."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from reprogrid.drafting.blocks import Block, Layout
from reprogrid.drafting.prose import says_it_works

_SHELLS = ("sh", "bash", "zsh", "shell", "console", "shell-session", "shellsession", "terminal")
_PROMPT = re.compile(r"\s*(?:\([\w.-]+\) ?)?(?:\[?\S+@[^$#]{1,80}[$#]|[\w~/.-]*\$|%|\u276f) +(?=[^\s=])")
_WORD = r"(?:[A-Z_][A-Z0-9_]*=\S* +)*[\w./~$+{}-]+"
# Without a prompt or a label, only its options tell a command from a line of output.
_WITH_OPTIONS = re.compile(
    rf"(?![A-Z][a-z]|(?:error|warning|usage|import|from)\b){_WORD}(?: [\w./-]+){{0,2}} --?[A-Za-z]"
)
_BARE = re.compile(
    r"(?:python3? -m \w|[a-z]\w+-[\w-]+ --?[a-z]|[a-z]\w+ --[a-z]).*[^.?!:]$"
)  # a line of prose
_OUTPUT = re.compile(
    r"\s*(?:Traceback|File \"|[\w.-]+: |\S+:\d+:|\[|[A-Z][a-z]+ |[IWEF]\d{4} |\.\.\.|#\d|Aborted|Killed)"
)
_SETS_UP = re.compile(
    r"(?:sudo |python[\d.]* -m )?(?:pip3?|pipx|uv|conda|mamba|micromamba|apt|apt-get|brew|dnf|yum|venv"
    r"|git|cmake|make|ninja|cd|source|\.|docker|ls|pwd|which|uname|lscpu|nvidia-smi|ldd|gdb|lldb)(?: |$)"
    r"|\S+ (?:--version|-V|version)$|cat [^<>|]*$|echo \$\?$"
)
_PLUMBING = re.compile(
    r"export|set|echo|printf|cat|mkdir|cp|mv|rm|touch|chmod|test|for|do|done|if|then|fi|[\[#].*"
)
_DOWNLOADS = ("wget", "curl", "huggingface-cli", "hf")
_HEREDOC = re.compile(r"(?<!<)<<-? ?['\"]?(\w+)")
_MOST_LINES = 400


@dataclass(frozen=True)
class PastedLine:
    text: str  # with its continued lines
    in_script: bool = False  # of a whole shell script, which decides by itself when to stop

    @property
    def words(self) -> list[str]:
        """Of its first line, from the program on."""
        text = self.text.replace("\\\n", " ")
        try:
            words = shlex.split(text.partition("\n")[0] if _HEREDOC.search(text) else text)
        except ValueError:
            words = text.split()
        while words and (re.match(r"\w+=", words[0]) or words[0] in ("env", "time", "exec")):
            del words[0]
        return words

    @property
    def program(self) -> str:
        return "".join(self.words[:1]).rpartition("/")[2]

    @property
    def sets_up(self) -> bool:
        is_nested = self.in_script and (self.text[:1].isspace() or self.program == "cd")
        return not is_nested and _SETS_UP.match(" ".join([self.program, *self.words[1:]])) is not None

    @property
    def downloads(self) -> bool:
        return self.program in _DOWNLOADS and not re.search(r"localhost|127\.0\.0\.1", self.text)

    @property
    def does_work(self) -> bool:
        return bool(self.program) and not (
            self.sets_up or self.downloads or _PLUMBING.fullmatch(self.program)
        )

    @property
    def module(self) -> str | None:
        """That of `python -m`."""
        words = self.words
        is_module = re.fullmatch(r"python[\d.]*", self.program) and "-m" in words[1:3]
        return "".join(words[words.index("-m") + 1 :][:1]) if is_module else None


def find_commands(layout: Layout) -> list[PastedLine]:
    """Those of blocks that are said to work count only if there are no others."""
    found = [(block, list(_commands(block))) for block in layout.blocks]
    failing = [(block, each) for block, each in found if not says_it_works(block.lead)]
    has_work = any(command.does_work for _, each in failing for command in each)
    blocks = dict.fromkeys(tuple(each) for _, each in (failing if has_work else found))
    commands = [command for each in blocks for command in each]
    if any(each.in_script for each in commands):  # without the line that starts that script
        commands = [e for e in commands if e.in_script or not any(w.endswith(".sh") for w in e.words[:2])]
    spans = [PastedLine(each) for line in layout.prose for each in re.findall(r"`(?:\$ )?([^`]+)`", line)]
    spans = [each for each in spans if _WITH_OPTIONS.match(each.text) or each.sets_up]
    spans += [PastedLine(line.strip()) for line in layout.prose if _BARE.match(line)]
    programs = {each.program for each in commands}
    has_work = any(each.does_work for each in commands)
    # A sentence may give the line that builds or installs. Any other command in it is an aside.
    spans = [
        e for e in spans if e.sets_up or (e.program not in programs and (is_compiler(e) or not has_work))
    ]
    return [*dict.fromkeys(spans), *commands]


def is_compiler(command: PastedLine) -> bool:
    return re.fullmatch(r"(?:g\+\+|gcc|cc|c\+\+|clang(?:\+\+)?)(?:-\d+)?", command.program) is not None


def _commands(block: Block) -> Iterator[PastedLine]:
    lines = list(block.lines[:_MOST_LINES])
    is_script = "".join(lines).startswith("#!") and re.search(r"sh\b", "".join(lines[:1])) is not None
    has_prompts = not is_script and any(map(_PROMPT.match, lines))
    is_shell = is_script or block.language in _SHELLS
    if block.language and not is_shell and block.language not in ("text", "txt", "log"):
        return
    if not (is_script or has_prompts) and re.search(
        r"(?i)(?:log|output|error(?: message)?|trace)\W*$", block.lead
    ):
        is_shell = False  # forms label output as shell code too
    at = 0
    while at < len(lines):
        line, prompt = lines[at], _PROMPT.match(lines[at])
        if has_prompts and prompt:
            lines[at] = line[prompt.end() :]
        elif has_prompts or not line.strip() or line.startswith("#"):
            at += 1
            continue
        elif not is_script and (_OUTPUT.match(line) or not (is_shell or _is_typed(line))):
            return  # the rest is what it printed
        end = _end(lines, at)
        text = "\n".join(
            [lines[at], *(re.sub("^> ", "", e) if has_prompts else e for e in lines[at + 1 : end])]
        )
        is_chain = re.match(
            r"(?:cd|git|source|conda|pip|cmake|make|g\+\+|gcc|cc|c\+\+|clang\S*) [^'\"]* && ", text
        )
        for each in re.split(r"\s+&&[\s\\]+", text) if is_chain else [text.rstrip()]:
            yield PastedLine(each, is_script)
        at = end


def _is_typed(line: str) -> bool:
    command = PastedLine(line)
    is_known = command.sets_up or is_compiler(command) or re.match(r"\./\w|export \w+=|(?:ba)?sh \w", line)
    return bool(is_known or _WITH_OPTIONS.match(line)) and not re.match(r"\S+ [-+*/]?= ", line)


def _end(lines: Sequence[str], start: int) -> int:
    """After its continued lines, its open quotes and its here-document."""
    end = start + 1
    while end < len(lines):
        text = "\n".join(lines[start:end])
        if document := _HEREDOC.search(text):
            return next(
                (at + 1 for at in range(end, len(lines)) if lines[at].strip("> \t") == document[1]), end
            )
        try:
            shlex.split(text, comments=True)
        except ValueError:
            end += 1
            continue
        if not text.rstrip().endswith(("\\", "|", "&&")):
            break
        end += 1
    return end
