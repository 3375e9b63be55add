"""Real installed distributions, made without the seconds that building a wheel takes."""

import importlib
import shutil
import textwrap
import uuid


class PluginSite:
    def __init__(self, folder):
        self.folder = folder

    def install(self, distribution, source, *, providers=None, suites=None, hooks=False):
        """Install one module, with entry points that map names to attributes of it."""
        module = f"plugin_{uuid.uuid4().hex[:8]}"
        (self.folder / f"{module}.py").write_text(textwrap.dedent(source), encoding="utf-8")
        info = self.folder / f"{distribution.replace('-', '_')}-1.2.3.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(
            f"Metadata-Version: 2.1\nName: {distribution}\nVersion: 1.2.3\n"
        )
        lines = ["[worldforge]", f"{distribution} = {module}"] if hooks else []
        for group, names in (("providers", providers), ("suites", suites)):
            lines.append(f"[worldforge.{group}]")
            lines += [f"{name} = {module}:{attribute}" for name, attribute in (names or {}).items()]
        (info / "entry_points.txt").write_text("\n".join(lines), encoding="utf-8")
        importlib.invalidate_caches()
        return info

    def uninstall_all(self):
        shutil.rmtree(self.folder)
