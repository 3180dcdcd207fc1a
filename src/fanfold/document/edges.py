"""Reads a workflow's edges: expands chains and lists, and gives each port its one name."""

import re
from collections.abc import Collection
from itertools import pairwise, product
from typing import NamedTuple

from fanfold.base import limits
from fanfold.base.values import Json, kind_of
from fanfold.document import kinds
from fanfold.document.findings import Findings
from fanfold.document.model import (
    ARRIVE,
    DEFAULT,
    ERROR,
    MAIN,
    RESET,
    UNKNOWN,
    Edge,
    Location,
    Node,
)
from fanfold.document.settings import Settings, optional, read_settings, required
from fanfold.document.spelling import listed, quote, snake_case

_INPUT_PORTS = (ARRIVE, RESET)
_PORT_SETTINGS = {"switch": "cases", "fan_out": "outputs"}
_FORMS = "write a -> b, or {from: a, to: b, when: CONDITION}"


class EdgeSettings(Settings):
    """Edges that are taken only if a condition holds."""

    from_: kinds.Endpoints = required("The node to leave, or node.port; or several.")
    to: kinds.Endpoints = required("The node to enter, or gate.reset; or several.")
    when: kinds.Expression = optional("The condition; its $input is the output of the edge's source.")


class _Endpoint(NamedTuple):
    node: Node
    port: str | None


def read_edges(entries: list[Json], written_nodes: dict[str, Json], findings: Findings) -> None:
    """Add the edges to the document, whose nodes must have been read from `written_nodes`."""
    reader = _EdgeReader(written_nodes, findings)
    for number, entry in enumerate(entries):
        reader.read(number, entry)


class _EdgeReader:
    def __init__(self, written_nodes: dict[str, Json], findings: Findings) -> None:
        self._written_nodes = written_nodes
        self._findings = findings
        self._document = findings.document
        self._ports: dict[str, dict[str, str]] = {}
        self._seen: set[tuple[str, str, str, str, str | None]] = set()
        self._count = 0
        self._is_entry_sound = True

    def read(self, number: int, entry: Json) -> None:
        location = ("edges", number)
        self._is_entry_sound = True
        if type(entry) is str:
            self._read_chain(number, entry)
        elif type(entry) is not dict:
            self._drop(location, f"an edge cannot be {kind_of(entry)}", _FORMS)
        elif chain := next((key for key in entry if "->" in key), None):
            self._drop(location, f"{quote(chain)} is followed by a colon", _FORMS)
        else:
            self._read_mapping(number, entry)
        if not self._is_entry_sound:
            self._doubt(entry)

    def _doubt(self, entry: Json) -> None:
        """Mark the nodes that a bad entry may have been meant for: all of them, if there is no telling."""
        nodes, doubtful = self._document.nodes, self._document.doubtful
        if len(doubtful) == len(nodes):
            return
        ends = f"{entry.get('from')},{entry.get('to')}" if type(entry) is dict else str(entry)
        for name in re.findall(r"(?<![\w.-])\w[\w-]*", ends.replace("->", " ")) or [""]:
            meant = [name] if name in nodes else self._findings.close_to(name, nodes)
            doubtful.update(meant or nodes)

    def _read_chain(self, number: int, text: str) -> None:
        location = ("edges", number)
        groups = [group.split(",") for group in text.split("->")]
        if len(groups) == 1:
            fix = _FORMS
            if text in self._document.nodes or text.partition(".")[0] in self._document.nodes:
                fix += '; inside [ ], a comma ends the entry, so quote it: ["a -> b, c"]'
            self._drop(location, f"{quote(text)} is not an edge: it has no ->", fix)
            return
        self._spend(number, sum(len(left) * len(right) for left, right in pairwise(groups)))
        found = [self._find(group, location) for group in groups]
        for position, (left, right) in enumerate(pairwise(found)):
            # A port in the middle of a chain belongs to one side only.
            if position > 0:
                left = [end._replace(port=None) if _is_input(end) else end for end in left]
            if position < len(found) - 2:
                right = [end if _is_input(end) else end._replace(port=None) for end in right]
            self._connect(number, self._sources(left, location), self._targets(right, location), None)

    def _read_mapping(self, number: int, entry: dict[str, Json]) -> None:
        location = ("edges", number)
        settings = read_settings(EdgeSettings, entry, location, "an edge", self._findings)
        left, right = settings.get("from", []), settings.get("to", [])
        self._spend(number, (len(left) or 1) * (len(right) or 1))
        sources = self._sources(self._find(left, (*location, "from")), (*location, "from"))
        targets = self._targets(self._find(right, (*location, "to")), (*location, "to"))
        if left and right and len(settings) == len(entry):
            self._connect(number, sources, targets, settings.get("when"))
        else:
            self._is_entry_sound = False

    def _spend(self, number: int, count: int) -> None:
        self._count += count
        if self._count > limits.WORKFLOW_EDGES:
            message = f"the workflow has more than {limits.WORKFLOW_EDGES:,} edges, which is the limit"
            fix = "a, b -> c, d joins each to each; put a join between long lists"
            raise self._findings.refusal(("edges", number), message, fix)

    def _find(self, names: list[str], location: Location) -> list[_Endpoint]:
        nodes, found = self._document.nodes, []
        for name in map(str.strip, names):
            node_id, dot, port = (name, "", "") if name in nodes else name.partition(".")
            if node_id in nodes:
                found.append(_Endpoint(nodes[node_id], port if dot else None))
            elif not node_id:
                self._drop(location, "a node's id is missing", "write one on each side of every -> and comma")
            else:
                self._drop(location, f"there is no node {quote(node_id)}", self._fix_for_unknown(node_id))
        return found

    def _fix_for_unknown(self, node_id: str) -> str:
        if node_id.endswith("-") and node_id.rstrip("- ") in self._document.nodes:
            return "write the arrow with one dash: ->"
        if len(node_id.split(maxsplit=1)) > 1:
            return "put -> or a comma between ids, and start each edge's line with '- '"
        return self._findings.nearest(node_id, self._document.nodes) or "add it under `nodes`"

    def _sources(self, ends: list[_Endpoint], location: Location) -> list[tuple[Node, str]]:
        return [(end.node, port) for end in ends if (port := self._output_port(end, location))]

    def _targets(self, ends: list[_Endpoint], location: Location) -> list[tuple[Node, str]]:
        return [(end.node, port) for end in ends if (port := self._input_port(end, location))]

    def _output_port(self, end: _Endpoint, location: Location) -> str | None:
        node, port = end
        if node.type == UNKNOWN:
            return port or MAIN
        if port is None and node.policy.ports:
            return node.policy.ports[0]
        if node.id not in self._ports:
            self._ports[node.id] = _output_ports(node)
        ports, name = self._ports[node.id], quote(node.id)
        if node.type == "end":
            self._drop(location, f"{name} is an end, so no edge can leave it", "use a transform there instead")
        elif port and snake_case(port) in ports:
            return ports[snake_case(port)]
        elif self._has_lost_its_ports(node):
            self._is_entry_sound = False
        elif port is None:
            fix = f"write {quote(node.id + '.PORT')}, where PORT is {listed(ports.values())}"
            self._drop(location, f"an edge from the switch {name} must name a port", fix)
        else:
            self._drop(location, f"{name} has no output port {quote(port)}", self._fix_for_port(end, ports))
        return None

    def _has_lost_its_ports(self, node: Node) -> bool:
        """The setting that names them has a problem of its own, so edges cannot be judged by it."""
        setting = _PORT_SETTINGS.get(node.type)
        is_expected = node.type == "switch" or setting in self._written_nodes[node.id]
        return is_expected and setting not in node.settings

    def _fix_for_port(self, end: _Endpoint, ports: Collection[str]) -> str:
        if _is_input(end):
            return "that is an input port: write it after the ->"
        setting = _PORT_SETTINGS.get(end.node.type)
        fix = self._findings.offer(end.port or "", ports)
        return f"{fix} (its ports are named in `{setting}`)" if setting else fix

    def _input_port(self, end: _Endpoint, location: Location) -> str | None:
        node, port = end
        if port is None or node.type == UNKNOWN:
            return ARRIVE
        if _is_input(end):
            return port.lower()
        if node.policy.can_fire_early:
            fix = self._findings.offer(port, _INPUT_PORTS)
        else:
            fix = "only a gate has input ports; an output port goes before the ->"
        self._drop(location, f"{quote(node.id)} has no input port {quote(port)}", fix)
        return None

    def _connect(
        self, number: int, sources: list[tuple[Node, str]], targets: list[tuple[Node, str]], when: str | None
    ) -> None:
        for (source, source_port), (target, target_port) in product(sources, targets):
            identity = (source.id, target.id, source_port, target_port, when)
            if identity in self._seen and not (source.policy.role == "split" and target.policy.role == "join"):
                message = f"the edge from {quote(source.id)} to {quote(target.id)} is written twice"
                self._drop(("edges", number), message, "remove one")
            else:
                self._seen.add(identity)
                self._document.edges.append(Edge(*identity, number))

    def _drop(self, location: Location, message: str, fix: str) -> None:
        self._findings.add(location, message, fix)
        self._is_entry_sound = False


def _is_input(end: _Endpoint) -> bool:
    return end.node.policy.can_fire_early and end.port is not None and end.port.lower() in _INPUT_PORTS


def _output_ports(node: Node) -> dict[str, str]:
    """Map each of a node's ports, in snake_case, to the name that edges carry."""
    named = node.settings.get(_PORT_SETTINGS.get(node.type, ""), ())
    names = [*node.policy.ports, *named, *([DEFAULT] if node.type == "switch" else []), ERROR]
    alias = {node.policy.main_port_alias: MAIN} if node.policy.main_port_alias else {}
    return alias | {snake_case(name): name for name in names}
