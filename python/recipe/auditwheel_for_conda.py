"""auditwheel, told to copy in libstdc++ too, since conda-forge's is newer than any system's.

It has no option for that, so this edits its table, and pyproject.toml pins its release.
"""

import json
import sys
import tempfile
from pathlib import Path

from auditwheel.libc import Libc
from auditwheel.main import main
from auditwheel.policy import _POLICY_JSON_MAP as TABLES

platforms = json.loads(TABLES[Libc.GLIBC].read_text())
for platform in platforms:
    platform["lib_whitelist"] = list(set(platform["lib_whitelist"]) - {"libstdc++.so.6"})
    for allowed in platform["symbol_versions"].values():
        allowed.pop("GLIBCXX", None)
        allowed.pop("CXXABI", None)

with tempfile.TemporaryDirectory() as folder:
    TABLES[Libc.GLIBC] = Path(folder, "platforms.json")
    TABLES[Libc.GLIBC].write_text(json.dumps(platforms))
    sys.exit(main())
