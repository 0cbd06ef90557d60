"""Lays out a run's PCIe tree, with the load on each link."""

import tomllib
from dataclasses import dataclass, field

from peerlane_reports.files import Document


@dataclass
class Node:
    name: str
    link: str = ""
    inbound: float | None = None
    outbound: float | None = None
    children: list["Node"] = field(default_factory=list)


def tree_of(result: Document) -> Node | None:
    """The root complex, or None when the result measured no link."""
    machine = tomllib.loads(result.get("machine_file", ""))
    load = {one["name"]: one["utilization"] for one in result.get("resources", [])}
    nodes = {}
    parents = {}
    for kind, shared in machine.items():
        for index in range(shared.get("count", 0) if isinstance(shared, dict) else 0):
            name = f"{kind}{index}"
            part = shared | machine.get(name, {})
            if "parent" in part:
                parents[name] = part["parent"]
                link = f"Gen{part['generation']} x{part['lanes']}"
                inbound, outbound = (load.get(f"{name} link, {way}bound") for way in ("in", "out"))
                nodes[name] = Node(name, link, inbound, outbound)
    if all(node.inbound is None for node in nodes.values()):
        return None
    root = Node("host")
    for name, parent in parents.items():
        if parent not in nodes and parent != "root":
            nodes[parent] = Node(parent)
            root.children.append(nodes[parent])
        nodes.get(parent, root).children.append(nodes[name])
    return root
