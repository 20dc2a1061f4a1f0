"""Find scenario folders without reading them. Front ends import this at start-up, so it stays light."""

from pathlib import Path


def find_root(start: Path) -> Path:
    """The nearest folder with scenarios/, or `start` if there is none."""
    start = start.resolve()
    return next((folder for folder in (start, *start.parents) if (folder / "scenarios").is_dir()), start)


def scenario_files(root: Path) -> dict[str, Path]:
    return yaml_in(root / "scenarios", "scenario")


def misplaced(root: Path) -> list[Path]:
    """YAML under scenarios/ that belongs to no scenario. Passing over it would pass over its failure."""
    known = scenario_files(root)
    strays = [entry for entry in sorted(root.glob("scenarios/[!._]*")) if entry.name not in known]
    files = [file for entry in strays for file in [entry, *sorted(entry.rglob("*"))]]
    return [file for file in files if {".yaml", ".yml"} & set(map(str.lower, file.suffixes))]


def yaml_in(folder: Path, stem: str) -> dict[str, Path]:
    """Each subfolder that holds `stem`.yaml or `stem`.yml, by name."""
    files = [*folder.glob(f"*/{stem}.yml"), *folder.glob(f"*/{stem}.yaml")]
    return dict(sorted({file.parent.name: file for file in files}.items()))
