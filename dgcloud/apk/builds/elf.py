"""What a shared library of Android's or Linux's says of itself."""

import io
from collections.abc import Iterable, Mapping
from typing import Any

MAGIC = b"\x7fELF"

_ABIS = {"EM_AARCH64": "arm64-v8a", "EM_X86_64": "x86_64", "EM_ARM": "armeabi-v7a", "EM_386": "x86"}
_GLIBC = "libc.so.6"


class SharedLibrary:
    """Raises `ValueError` for content that is none, or is cut off."""

    def __init__(self, content: bytes) -> None:
        # Imported here because that takes 24 ms, and few runs have such a library.
        from elftools.common.exceptions import ELFError
        from elftools.construct import ConstructError
        from elftools.elf.elffile import ELFFile

        self.content = content
        try:
            file = ELFFile(io.BytesIO(content))
            if any(each["p_offset"] + each["p_filesz"] > len(content) for each in file.iter_segments()):
                raise ValueError("a segment lies past the end")
            self._dynamic: Any = next(file.iter_segments("PT_DYNAMIC"))
            self._names = [tag for tag in self._dynamic.iter_tags() if tag["d_tag"] in ("DT_NEEDED", "DT_SONAME")]
            self._strings_start: int = self._dynamic.get_table_offset("DT_STRTAB")[1]
        except (ELFError, ConstructError, StopIteration, OverflowError) as error:
            raise ValueError("it is not a shared library") from error
        self.abi: str = _ABIS.get(file["e_machine"], file.get_machine_arch())
        self.needed: list[str] = [tag.needed for tag in self._names if tag["d_tag"] == "DT_NEEDED"]
        self.soname: str | None = next((tag.soname for tag in self._names if tag["d_tag"] == "DT_SONAME"), None)

    @property
    def is_for_linux(self) -> bool:
        return _GLIBC in self.needed

    def lacking(self, texts: Iterable[str]) -> list[str]:
        """Lists the C strings that are nowhere in it. A linker may store one as the end of another."""
        return [text for text in texts if text.encode() + b"\0" not in self.content]

    def renamed(self, names: Mapping[str, str]) -> bytes:
        """Returns its content with other names for itself and for what it needs. Each is as long as the old one."""
        content = bytearray(self.content)
        for tag in self._names:
            name = tag.needed if tag["d_tag"] == "DT_NEEDED" else tag.soname
            start = self._strings_start + tag["d_val"]
            content[start : start + len(name.encode())] = names.get(name, name).encode()
        return bytes(content)
