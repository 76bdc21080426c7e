"""Makes `.dgcloud/` so that git ignores it, because a pull request is refused once that folder is committed."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dgcloud.store.runs import Store


@contextmanager
def writing_to(store: Store) -> Iterator[None]:
    """Makes the store's folder if need be, and removes a new one that got nothing.

    One that is there already is left alone, since its owner may be keeping it in git on purpose.
    """
    ignore_file = store.root / ".gitignore"
    is_new = False
    with suppress(OSError):  # If the folder cannot be written to, the caller's own write says so.
        store.root.mkdir()
        is_new = True
        ignore_file.write_text("*\n", encoding="utf-8")
    try:
        yield
    finally:
        with suppress(OSError):
            if is_new and all(path == ignore_file for path in store.root.iterdir()):
                ignore_file.unlink(missing_ok=True)
                store.root.rmdir()
