"""A project is any folder with scenarios/. Its containers/ adds to or overrides the built-in SDKs."""

import difflib
from collections.abc import Sequence
from pathlib import Path

from reprogrid.scenario.any_package import CONDA, package_sdk, sdk_name
from reprogrid.scenario.discover import find_root, misplaced, scenario_files, yaml_in
from reprogrid.scenario.load import load_scenario
from reprogrid.scenario.model import Scenario
from reprogrid.scenario.sdk import Sdk, built_in_folder, load_sdk
from reprogrid.support.concurrency import Once
from reprogrid.support.errors import BadInput, did_you_mean


class Project:
    def __init__(self, root: Path | None = None) -> None:
        self.root = root.resolve() if root else find_root(Path.cwd())
        self._once = Once()

    @property
    def results(self) -> Path:
        return self.root / "results"

    def sdk_files(self, scenario: Path | None = None) -> dict[str, Path]:
        """Every recipe by name. A scenario from another project also sees that project's SDKs."""
        roots = [self.root]
        if scenario and scenario.parent.name == "scenarios":
            roots.append(scenario.parent.parent)
        return self._once(tuple(roots), lambda: _sdk_files(roots))

    def sdk(self, name: str, scenario: Path | None = None) -> Sdk:
        """One that has a recipe, or else that package. No index is asked whether it exists."""
        files = self.sdk_files(scenario)
        if not (known := name.lower() if name.lower() in files else sdk_name(name)):
            remedy = "Give an SDK's or a package's name alone, such as scipy or conda:llama.cpp."
            raise BadInput(f"unknown SDK '{name}'", remedy)
        if path := files.get(known):
            return self._once(path, lambda: load_sdk(path))
        near = difflib.get_close_matches(known.removeprefix(CONDA), files, n=1, cutoff=0.65)
        return self._once(known, lambda: package_sdk(known, *near))

    def scenario(self, name: str | Path) -> Scenario:
        """Load a scenario by its name, its folder or its file."""
        path = self._locate(str(name))
        return load_scenario(path, lambda sdk: self.sdk(sdk, path.parent.resolve()))

    def scenarios(self, names: Sequence[str | Path] = ()) -> tuple[list[Scenario], list[BadInput]]:
        """Load the named scenarios, or all. One bad file does not keep the others from running."""
        remedy = "Move it to scenarios/NAME/scenario.yaml, or start its folder's name with an underscore."
        strays = [] if names else misplaced(self.root)
        problems = [BadInput(f"{file.relative_to(self.root)} would never run", remedy) for file in strays]
        names = names or [file.parent for file in scenario_files(self.root).values()]
        if not names and not problems:
            raise BadInput(
                f"no scenarios under {self.root / 'scenarios'}",
                "Name a scenario's folder, or write scenarios/NAME/scenario.yaml.",
            )
        loaded: dict[str, Scenario] = {}
        for name in names:
            try:
                scenario = self.scenario(name)
                if loaded.setdefault(scenario.name, scenario).folder != scenario.folder:
                    raise BadInput(f"two folders are both called '{scenario.name}'", "Rename one.")
            except BadInput as problem:
                problems.append(problem)
        return list(loaded.values()), problems

    def _locate(self, name: str) -> Path:
        path = Path(name)
        if path.is_file() and path.suffix in (".yaml", ".yml"):
            return path
        own = [self.root / "scenarios" / name] if "/" not in name and name != "." else []
        for folder in [*own, path]:
            found = [file for ending in ("yaml", "yml") if (file := folder / f"scenario.{ending}").is_file()]
            if len(found) > 1:
                raise BadInput(f"{folder} has both scenario.yaml and scenario.yml", "Keep one.")
            if found:
                file = found[0].absolute()
                return file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file
        if path.is_dir():
            raise BadInput(f"{path} has no scenario.yaml", "Name the folder of one scenario.")
        raise BadInput(f"no scenario '{name}'", did_you_mean(name, scenario_files(self.root)))


def _sdk_files(roots: list[Path]) -> dict[str, Path]:
    # A report's folder has scenarios/ too, and needs the SDKs of the project that it was written in.
    outer = [find_root(roots[0].parent) / "containers"] * (not (roots[0] / "containers").exists())
    folders = [*outer, built_in_folder(), *(root / "containers" for root in roots)]
    return {name.lower(): file for folder in folders for name, file in yaml_in(folder, "sdk").items()}
