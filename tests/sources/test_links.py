"""A folder includes only what its targets link. One include path serves all, so no compiler checks.

The argument is a file that CMake writes: a target, its folder and its link list on each line.
"""

import re
import sys
import unittest
from pathlib import Path

ROOT = Path(__file__).parents[2]
CONTRACT = ROOT / "kernels/common"  # Every side includes it.
INCLUDE = re.compile(r'^#include "([\w-]+/[^"]+)"', re.MULTILINE)
FOLDERS: dict[str, Path] = {}
LINKS: dict[str, list[str]] = {}


def home_of(file):
    """The nearest folder that CMake reads."""
    return next(folder for folder in file.parents if (folder / "CMakeLists.txt").exists())


def linked_by(folder):
    """This folder's targets, and all that those link, however indirectly."""
    seen, todo = set(), [target for target, home in FOLDERS.items() if home == folder]
    while todo:
        if (target := todo.pop()) not in seen:
            seen.add(target)
            todo += LINKS.get(target, [])
    return seen


def strays(file, source):
    targets = linked_by(home_of(file))

    def is_allowed(name):
        if name.startswith(("llvm/", "mlir/")):
            return "mlxcel-mlir" in targets
        return CONTRACT in (ROOT / name).parents or home_of(ROOT / name) in map(
            FOLDERS.get, targets
        )

    names = [name for name in INCLUDE.findall(source) if not is_allowed(name)]
    return [f"{file.relative_to(ROOT)} includes {name}" for name in names]


class Links(unittest.TestCase):
    def test_an_include_from_above_is_found(self):
        allowed = ["runtime/support/Error.h", "kernels/common/Arguments.h"]
        above = ["runtime/engine/Engine.h", "mlir/IR/Types.h"]
        source = "".join(f'#include "{name}"\n' for name in allowed + above)
        self.assertEqual(
            strays(ROOT / "runtime/plan/Plan.cpp", source),
            [f"runtime/plan/Plan.cpp includes {name}" for name in above],
        )

    def test_the_runtime_links_nothing_of_the_compiler(self):
        shared = {ROOT / "runtime", ROOT / "catalog"}
        for target, home in FOLDERS.items():
            if ROOT / "runtime" in home.parents:
                homes = {FOLDERS[linked] for linked in linked_by(home) if linked in FOLDERS}
                outside = {each for each in homes if not shared & {each, *each.parents}}
                self.assertLessEqual(outside, {ROOT}, target)  # The root has others' libraries.

    def test_link_lists_bound_the_includes(self):
        folders = set(FOLDERS.values())
        self.assertLessEqual({ROOT / "runtime/engine", ROOT / "tools/run"}, folders)
        found = [
            stray
            for folder in folders
            for file in folder.rglob("*")
            if file.suffix in (".h", ".cpp", ".td", ".def") and home_of(file) == folder
            for stray in strays(file, file.read_text(encoding="utf-8"))
        ]
        self.assertEqual(sorted(found), [])


if __name__ == "__main__":
    for line in Path(sys.argv.pop()).read_text(encoding="utf-8").splitlines():
        name, home, links = line.split("\t")
        FOLDERS[name], LINKS[name] = ROOT / home, links.split(";")
    Links.maxDiff = None
    unittest.main()
