"""This module opens a file in one of farm's own YAML formats, for `schema.py` and `known_bugs.py`."""

from collections.abc import Iterable

from farm.suite.sweep import known_keys
from farm.suite.yaml_tree import Place, YamlNode, parse_documents


def read_document(text: str, file: str, kind: str, keys: Iterable[str], version: int) -> dict[str, YamlNode]:
    """Return the top-level keys of a suite or known-bug file, after checking their names and the format number."""
    documents = [node for node in parse_documents(text, lambda line: Place(file, line + 1)) if node.value != ""]
    if len(documents) > 1:
        raise documents[1].place.error(f"a {kind} file is one YAML document; remove the '---' above this line")
    top = known_keys(documents[0], f"a {kind} file", keys) if documents else {}
    if "format" in top and top["format"].text("format") != str(version):
        raise top["format"].place.error(f"this farm reads {kind} format {version}; upgrade it")
    return top
