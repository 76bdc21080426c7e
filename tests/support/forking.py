"""For tests that run many commands in forked children."""

import importlib
import pkgutil
from functools import cache

from dgcloud.schema.base import Document

LAZY_PACKAGES = ("apk", "cli", "farms", "report", "runs", "suite")


@cache
def warm_up():
    """Does once what each child would do for itself: the lazy imports, and building the documents' validators."""
    for name in LAZY_PACKAGES:
        package = importlib.import_module(f"dgcloud.{name}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    pending = [Document]
    while pending:
        document = pending.pop()
        document.model_rebuild(raise_errors=False)
        pending += document.__subclasses__()
