"""Gives this Python mysqlclient, for the tests. PyPI has it only as source, which needs a compiler."""

import importlib.util
import sys
import sysconfig
from pathlib import Path

from scripts.servers.cache import conda


def main() -> None:
    if importlib.util.find_spec("MySQLdb"):
        return
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    # It must share the OpenSSL and C++ runtime that this Python has loaded, so take the oldest client.
    has_old_build = sys.version_info < (3, 13)
    prefix = conda("mysqlclient=2.2", f"python={python}", f"mysql-libs={'8.3' if has_old_build else '9.0'}")
    site = Path(sysconfig.get_path("platlib"))
    (site / "MySQLdb").unlink(missing_ok=True)
    # A link, since the extension finds its libraries beside its real place.
    (site / "MySQLdb").symlink_to(prefix / "lib" / f"python{python}" / "site-packages" / "MySQLdb")
    if not has_old_build and sys.platform == "linux":
        runtime = str(prefix / "lib" / "libstdc++.so.6")
        preload = f"import ctypes, os; os.path.exists({runtime!r}) and ctypes.CDLL({runtime!r})\n"
        (site / "mysqlclient-runtime.pth").write_text(preload)


if __name__ == "__main__":
    main()
