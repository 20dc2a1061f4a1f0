"""A script may read anything beside it, so its whole folder is copied. See bundle/unread.py."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reprogrid.formats.base import ModelFormat
from reprogrid.formats.workload import Workload
from reprogrid.support.folders import copy_files

if TYPE_CHECKING:
    from reprogrid.formats.editor import Editor


class ScriptFormat(ModelFormat):
    name = "script"

    def editor(self) -> "Editor[Any]":
        from reprogrid.formats.script.editor import ScriptEditor

        return ScriptEditor()

    def copy(self, workload: Workload, folder: Path) -> dict[str, str]:
        copy_files(workload.folder, folder / "files")
        for name in ("scenario.yaml", "scenario.yml"):
            (folder / "files" / name).unlink(missing_ok=True)
        files = {}
        for key, name in {"script": str(workload.script), **workload.files}.items():
            path = workload.folder / name
            if path.is_relative_to(workload.folder):
                files[key] = f"files/{path.relative_to(workload.folder)}"
                continue
            files[key] = f"files/{path.name}"
            # A script's neighbours may be modules that it imports.
            for source in path.parent.glob("*.py") if key == "script" else [path]:
                shutil.copyfile(source, folder / "files" / source.name)
        return files
