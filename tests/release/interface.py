"""Lists what a program can depend on, one line for each thing. A later build must still give every line."""

import json
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from harness.sandbox import Argument
from harness.waiting import PATIENCE_S


def _output(*argv: Argument) -> str:
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True, timeout=PATIENCE_S).stdout


def symbols(library: Path) -> Iterator[str]:
    for line in _output("nm", "--dynamic", "--defined-only", library).splitlines():
        yield f"symbol {line.split()[-1]}"


def commands(sandboxctl: Path) -> Iterator[str]:
    for command in re.findall(r"^  ([a-z-]+)  ", _output(sandboxctl, "--help"), re.M):
        for option, value in re.findall(r"^  (--[a-z-]+)( \S+)?", _output(sandboxctl, command, "--help"), re.M):
            yield f"command {command} {option}{' VALUE' if value else ''}"


def bus_members(runtime_dir: Path) -> Iterator[str]:
    """The internal interfaces count too, since the release's supervisors outlive an upgrade of the registry."""
    address = f"--address=unix:path={runtime_dir}/registry.sock"
    xml = _output("busctl", address, "introspect", "--xml-interface", "org.humanwork.Sandbox1", "/org/humanwork/Sandbox1")
    for interface in ElementTree.fromstring(xml).iter("interface"):
        if interface.attrib["name"].startswith("org.humanwork."):
            for member in interface:
                types = [f"{arg.get('direction', 'out')}:{arg.get('type')}" for arg in member.iter("arg")]
                name = f"{interface.get('name')}.{member.get('name')}"
                yield " ".join(["bus", member.tag, name, *types, member.get("type", "")]).strip()


def routes(openapi: Path) -> Iterator[str]:
    document = json.loads(openapi.read_text())
    for path, item in document["paths"].items():
        for method in item.keys() & {"get", "put", "post", "delete"}:
            route = f"route {method.upper()} {path}"
            yield f"{route} answers {' '.join(status for status in item[method]['responses'] if status < '300')}"
            for parameter in item.get("parameters", []) + item[method].get("parameters", []):
                if "$ref" in parameter:
                    parameter = document["components"]["parameters"][parameter["$ref"].rpartition("/")[2]]
                if parameter["in"] != "path":
                    yield f"{route} takes the {parameter['in']} {parameter['name']}"
