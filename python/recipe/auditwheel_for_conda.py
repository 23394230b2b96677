"""auditwheel, told that conda-forge's libstdc++ is not one that every machine has.

It has no option for that, so this edits its list, and pyproject.toml pins its release.
"""

import sys

from auditwheel import main, policy

listed = policy._fixup_musl_libc_soname
policy._fixup_musl_libc_soname = lambda *arguments: listed(*arguments) - {"libstdc++.so.6"}
sys.exit(main.main())
