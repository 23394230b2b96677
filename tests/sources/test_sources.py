"""Two types of one name link without a word, and then share whichever destructor came first."""

import re
import unittest
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[2]
FOLDERS = {
    file.relative_to(ROOT).parts[0]
    for pattern in ("*", "*/*")
    for file in ROOT.glob(f"{pattern}/CMakeLists.txt")
}
DEFINITION = re.compile(r"(?:template <.*> )?(?:struct|class|union|enum(?: class)?) ([\w:]+) [^;]*")


def linked_types(source):
    """Those outside unnamed namespaces. clang-format starts each of them at the margin."""
    namespaces = []
    for line in source.splitlines():
        if opened := re.fullmatch(r"namespace ([\w:]*) ?\{", line):
            namespaces.append(opened[1])
        elif line.startswith("} // namespace"):
            namespaces.pop()
        elif all(namespaces) and (found := DEFINITION.match(line)) and "{" in found[0]:
            yield "::".join([*namespaces, found[1]])


class Sources(unittest.TestCase):
    def test_no_two_files_define_the_same_type(self):
        homes = defaultdict(set)
        for folder in FOLDERS:
            for file in (ROOT / folder).rglob("*"):
                if file.suffix in (".h", ".cpp"):
                    for name in linked_types(file.read_text(encoding="utf-8")):
                        homes[name].add(file.relative_to(ROOT).as_posix())
        self.assertEqual(homes["mlxcel::Error"], {"runtime/support/Error.h"})
        self.assertEqual({name: files for name, files in homes.items() if len(files) > 1}, {})


if __name__ == "__main__":
    unittest.main()
