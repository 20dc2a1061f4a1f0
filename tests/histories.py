"""A git repository of the stand-in library `calc`, written commit by commit."""

import os
import subprocess

PYPROJECT = """[project]
name = "calc"
version = "1.0.dev0"
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
"""
# Like a compiler, it refuses what does not parse, and it adds a file to the package.
BACKEND = """import ast, os, zipfile
def build_wheel(folder, config_settings=None, metadata_directory=None):
    with open(os.environ["BUILD_LOG"], "a") as log:
        log.write("built\\n")
    ast.parse(source := open("calc/__init__.py").read())
    name, info = "calc-1.0.dev0-py3-none-any.whl", "calc-1.0.dev0.dist-info/"
    files = {
        "calc/__init__.py": source,
        "calc/made.py": "",
        info + "METADATA": "Metadata-Version: 2.1\\nName: calc\\nVersion: 1.0.dev0\\n",
        info + "WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n",
    }
    files[info + "RECORD"] = "".join(each + ",,\\n" for each in [*files, info + "RECORD"])
    with zipfile.ZipFile(os.path.join(folder, name), "w") as wheel:
        for inside, text in files.items():
            wheel.writestr(inside, text)
    return name
"""


def calc(body):
    return {"calc/__init__.py": f"import os, time\nfrom . import made\ndef add(a, b):\n    {body}\n"}


GOOD, WRONG, UNBUILDABLE = calc("return a + b"), calc("return a + b + 1"), calc("return a +")
PYTHON_PROJECT = {"pyproject.toml": PYPROJECT, "backend.py": BACKEND, **GOOD}


class History:
    def __init__(self, root):
        self.root, self.made = root, 0
        root.mkdir(parents=True)
        self.git("init", "-b", "main")

    def git(self, *words):
        settings = ["user.name=test", "user.email=test@example.com", "protocol.file.allow=always"]
        command = ["git", "-C", self.root, *(word for each in settings for word in ("-c", each)), *words]
        env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        return subprocess.run(command, check=True, capture_output=True, text=True, env=env).stdout.strip()

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)
            (self.root / name).chmod(0o755 if text.startswith("#!") else 0o644)

    def commit(self, files=()):
        self.made += 1
        self.write(dict(files))
        self.git("add", "-A")
        self.git("commit", "--allow-empty", "-m", f"Change {self.made}")
        return self.git("rev-parse", "HEAD")

    def commits(self, *changes):
        return [self.commit(each) for each in changes]

    def state(self):
        """Every file, git's own too."""
        return {
            file: (file.read_bytes(), file.stat().st_mtime_ns)
            for file in self.root.rglob("*")
            if file.is_file()
        }
