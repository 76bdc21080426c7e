"""An address such as hf://OWNER/REPO/model.onnx, and the place of its file in the cache. There is no I/O here."""

import hashlib
import re
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Self
from urllib.parse import quote, unquote

from dgcloud.cache import cache_folder
from dgcloud.errors import UsageError
from dgcloud.printable import printable

BUCKET_SCHEMES = ("s3", "gs")
WEB_SCHEMES = ("https", "http")

_FORMS = "hf://OWNER/REPO/PATH, s3://BUCKET/PATH, gs://BUCKET/PATH or https://HOST/PATH"
_HUB_KINDS = ("datasets", "spaces")
_MAX_NAME_BYTES = 200
# pathlib leaves one slash of the two.
_START = re.compile(r"\s*([a-z][a-z0-9+]+://|(hf|s3|gs|https?):/)", re.IGNORECASE)
_PARTS = re.compile(r"(?P<scheme>\w+)://?(?P<host>[^/?]*)/?(?P<path>[^?]*)\??(?P<query>.*)")
_HOST = re.compile(r"(\w[\w.-]*|\[[0-9a-fA-F:.]+\])(:[0-9]{1,5})?")
_UNFIT_FOR_NAMES = re.compile(r'[<>:"|?*\\/%\x00-\x1f]')
_MAY_BE_A_TOKEN = re.compile(r"(?=.*[0-9A-Z]).{16,}")
# What changes each time that S3, Cloud Storage, CloudFront or Azure signs the same object.
_SIGNING = re.compile(r"(x-amz-.*|x-goog-.*|signature|expires|policy|sig|s[et]|sk[et])=", re.IGNORECASE)
# These are secrets too, but may be all that says which file is meant.
_TOKEN = re.compile(r"[\w-]*(token|jwt|key|secret|password)=", re.IGNORECASE)


def is_address(written: object) -> bool:
    return bool(_START.match(str(written)))


@dataclass(frozen=True, repr=False)
class Address:
    """It prints without its query, and without any folder that may be a token, because those may sign it."""

    scheme: str
    host: str
    """Or the bucket. For the hub it is the repository, with its kind and any revision."""
    path: str
    query: str = ""

    @classmethod
    def parse(cls, written: str) -> Self:
        """Parses an address. No error repeats `written`."""
        parts = _PARTS.fullmatch(written.strip())
        if (
            not parts
            or not written.isprintable()
            or parts["scheme"].lower() not in ("hf", *BUCKET_SCHEMES, *WEB_SCHEMES)
        ):
            raise UsageError("dgcloud cannot fetch this kind of address.", f"Write {_FORMS}.")
        scheme, host, path = parts["scheme"].lower(), parts["host"], parts["path"]
        if "@" in host:
            raise UsageError("An address must hold no user name or password.", "Use a signed address, or a bucket.")
        if not _HOST.fullmatch(host):
            raise UsageError("The address has no usable host, bucket or owner.", f"Write {_FORMS}.")
        if scheme == "hf":
            host, path = _repository_and_path(host, path)
        address = cls(scheme, host, path, parts["query"])
        address._check()
        return address

    def _check(self) -> None:
        if self.query and self.scheme not in WEB_SCHEMES:
            raise UsageError(
                f"{self} has a query, which only https:// takes.", "Remove the `?` and everything after it."
            )
        if not self.path or self.path.endswith("/") or "*" in self.path:
            raise UsageError(
                f"{self} is not one file.",
                f"Write {_FORMS}. For a folder of samples, name a .zip or a .tar.gz of it.",
            )
        is_too_long = any(len(name.encode()) > _MAX_NAME_BYTES for name in self.place.parts)
        if is_too_long or {".", ".."} & {*self._names, *self.host.split("/")}:
            raise UsageError("The address has `.`, `..` or too long a name in it.", "Write the file's plain address.")

    def __str__(self) -> str:
        return _shown(self.place)

    def __repr__(self) -> str:
        return f"<{self}>"

    @property
    def name(self) -> str:
        return self.place.name

    @property
    def whole(self) -> str:
        """With any secret, so it is never shown."""
        return f"{self.scheme}://{self.host}/{self.path}{'?' if self.query else ''}{self.query}"

    @property
    def is_signed(self) -> bool:
        return any(_SIGNING.match(pair) or _TOKEN.match(pair) for pair in self.query.split("&"))

    @property
    def unsigned(self) -> str:
        """The same for every signature of one object. It is only hashed, because it may still hold a secret."""
        query = "&".join(pair for pair in self.query.split("&") if not _SIGNING.match(pair))
        return f"{self.scheme}://{self.host}/{self.path}?{query}"

    @property
    def place(self) -> PurePosixPath:
        """A relative path that reads like the address, and that every file system takes."""
        *folders, name = self._names
        if self.scheme in WEB_SCHEMES:
            folders = [f"~{digest(each)[:6]}" if _MAY_BE_A_TOKEN.match(each) else each for each in folders]
        names = [*self.host.split("/"), *folders, name]
        return PurePosixPath(self.scheme, *(_UNFIT_FOR_NAMES.sub(lambda c: f"%{ord(c[0]):02X}", n) for n in names))

    @property
    def _names(self) -> list[str]:
        names = self.path.split("/")
        return list(map(unquote, names)) if self.scheme in WEB_SCHEMES else names

    def beside(self, relative: str) -> Self | None:
        """The address of a file that is named from this one's folder. None if that leads above the top."""
        folders = self.path.split("/")[:-1]
        while relative.startswith("../") and folders:
            folders, relative = folders[:-1], relative.removeprefix("../")
        if not is_plain_path(relative):
            return None
        return replace(self, path="/".join([*folders, quote(relative) if self.scheme in WEB_SCHEMES else relative]))


def _repository_and_path(first: str, rest: str) -> tuple[str, str]:
    names = [first, *rest.split("/")]
    count = 3 if first in _HUB_KINDS else 2
    return "/".join(names[:count]), "/".join(names[count:])


def is_plain_path(relative: str) -> bool:
    """Whether it stays under the folder that it is joined to, on every system."""
    names = relative.split("/")
    is_too_long = any(len(name.encode(errors="replace")) > _MAX_NAME_BYTES for name in names)
    return not (is_too_long or {"", ".", ".."} & set(names) or re.search(r"[\\\x00-\x1f]|(^|/)\w:", relative))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def fetched_folder() -> Path:
    return cache_folder() / "fetched"


def is_fetched(path: Path) -> bool:
    """Whether the path stands for an address, whether or not that has been fetched yet."""
    return path.is_relative_to(fetched_folder())


def place_of(path: Path) -> PurePosixPath:
    """The part of a fetched path that is the same for every version at one address."""
    return PurePosixPath(*path.relative_to(fetched_folder()).parts[1:])


def shown_address(path: Path) -> str:
    return _shown(place_of(path))


def _shown(place: PurePosixPath) -> str:
    return printable(unquote(str(place).replace("/", "://", 1)))
