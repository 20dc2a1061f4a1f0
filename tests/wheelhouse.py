"""Stand-in wheels in a folder, which serves as the only package index."""

import os
import zipfile


def wheel(
    folder,
    name,
    version,
    code="",
    *,
    requires=(),
    tag="py3-none-any",
    build="",
    files=(),
    header="",
    day=None,
):
    module = name.replace("-", "_")
    path = folder / f"{'-'.join(filter(None, [module, version, build, tag]))}.whl"
    info = f"{module}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
    content = {
        f"{module}/__init__.py": f"__version__ = '{version}'\n{code}\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}{header}",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        f"{info}/RECORD": "",
        **dict(files),
    }
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for inside, text in content.items():
            if text is not None:  # which leaves a usual file out
                archive.writestr(zipfile.ZipInfo(inside, (*(day or (2020, 2, 2)), 0, 0, 0)), text)
    return path


def serve(folder, monkeypatch):
    """With no conda channel either, so environments take the harness's own Python."""
    folder.mkdir(exist_ok=True)
    for name in [name for name in os.environ if name.startswith(("UV_", "PIP_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    monkeypatch.setenv("REPROGRID_CONDA_CHANNEL", (folder / "no-channel").as_uri())
    return folder
