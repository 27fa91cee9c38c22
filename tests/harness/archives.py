"""Makes archives, and describes trees so that one in a folder and one in an archive can be compared."""

import io
import os
import stat
import tarfile
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

TIME = 1_600_000_000
Member = tuple[tarfile.TarInfo, bytes]


class Node(NamedTuple):
    type: str
    mode: int
    content: bytes  # Of a file, or the target of a link.
    modified_ns: int


Tree = dict[str, Node]


def member(name: str, content: bytes = b"", **fields: Any) -> Member:
    """A file, unless the fields, which are TarInfo's, say otherwise."""
    info = tarfile.TarInfo(name)
    info.size, info.mtime = len(content), TIME
    for field, value in fields.items():
        setattr(info, field, value)
    return info, content


def folder(name: str, mode: int = 0o755) -> Member:
    return member(name, type=tarfile.DIRTYPE, mode=mode)


def link(name: str, target: str) -> Member:
    return member(name, type=tarfile.SYMTYPE, linkname=target)


def hard_link(name: str, original: str) -> Member:
    return member(name, type=tarfile.LNKTYPE, linkname=original)


def tar_of(*members: Member, format: int = tarfile.PAX_FORMAT) -> bytes:
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w", format=format) as archive:
        for info, content in members:
            archive.addfile(info, io.BytesIO(content))
    return data.getvalue()


class _RawName(zipfile.ZipInfo):
    def _encodeFilenameFlags(self) -> tuple[bytes, int]:
        return self.filename.encode("latin-1"), self.flag_bits


def zip_of(files: dict[bytes, bytes], system: int = 0, attributes: int = 0x20, flags: int = 0) -> bytes:
    """A zip whose names are exactly these bytes. By default it is from Windows, and does not flag them as UTF-8."""
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in files.items():
            info = _RawName(name.decode("latin-1"), (2020, 9, 13, 12, 26, 40))
            info.create_system, info.external_attr = system, attributes
            archive.writestr(info, content, zipfile.ZIP_DEFLATED)
    patched = bytearray(data.getvalue())
    for magic, offset in ((b"PK\3\4", 6), (b"PK\1\2", 8)):  # zipfile clears the flags when it writes.
        at = -1
        while flags and (at := patched.find(magic, at + 1)) >= 0:
            patched[at + offset : at + offset + 2] = flags.to_bytes(2, "little")
    return bytes(patched)


def tree_in_folder(top: Path) -> Tree:
    tree = {}
    for parent, folders, files in os.walk(top):
        for path in (Path(parent, name) for name in folders + files):
            st = path.lstat()
            if path.is_symlink():
                kind, content = "link", os.readlink(bytes(path))
            else:
                kind, content = ("folder", b"") if path.is_dir() else ("file", path.read_bytes())
            tree[str(path.relative_to(top))] = Node(kind, stat.S_IMODE(st.st_mode), content, st.st_mtime_ns)
    return tree


def tree_in_tar(data: bytes) -> Tree:
    """The entry for the folder itself is left out."""
    tree = {}
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        for info in archive:
            if info.issym():
                kind, content = "link", os.fsencode(info.linkname)
            else:
                kind, content = (
                    ("folder", b"") if info.isdir() else ("file", data[info.offset_data : info.offset_data + info.size])
                )
            seconds, _, fraction = info.pax_headers.get("mtime", str(info.mtime)).partition(".")
            tree[info.name] = Node(kind, info.mode, content, int(seconds) * 10**9 + int(fraction.ljust(9, "0")))
    tree.pop(".", None)
    return tree


def contents(tree: Tree) -> dict[str, bytes]:
    """Of the files and the links."""
    return {path: node.content for path, node in tree.items() if node.type != "folder"}
