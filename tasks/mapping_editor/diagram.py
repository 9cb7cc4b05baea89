"""A mapping's flow as columns of boxes: the first source, each step under the sources that it reads, the target."""

from dataclasses import dataclass

from tasks.mapping_editor.draft import Draft, Node


@dataclass(frozen=True)
class Box:
    place: int
    node: Node
    title: str
    summary: str


@dataclass(frozen=True)
class Stage:
    box: Box
    above: list[Box]


def stages(draft: Draft) -> list[Stage]:
    """Sources that no step reads stand above the first."""
    count = len(draft.sources)
    boxes = [Box(place, node, draft.title_of(place), summary(node)) for place, node in enumerate(draft.nodes)]
    others, found = boxes[1:count], []
    for box in boxes[count:]:
        read = box.node.sources_read()
        found.append(
            Stage(box, [other for other in others if other.node.alias and other.node.alias.casefold() in read])
        )
    unread = [other for other in others if not any(other in stage.above for stage in found)]
    return [Stage(boxes[0], unread), *found]


def summary(node: Node) -> str:
    match node.kind:
        case "source":
            return node.text("document")
        case "target":
            return "/".join(filter(None, (node.text("connection_point"), node.text("table"))))
        case "lookup" | "join":
            return ", ".join(" = ".join(pair) for pair in node.values.get("keys", ()))
        case "rename":
            return ", ".join(" → ".join(pair) for pair in node.values.get("", ()))
        case "aggregate":
            return " by ".join(filter(None, (node.text("columns"), node.text("by"))))
        case "deduplicate":
            return node.text("keys") or "whole rows"
        case _:
            return node.text("")
