"""Draws a method with Graphviz."""

from __future__ import annotations

import itertools
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from tvmlite import _core
from tvmlite._display.nodes import Block, Node, Var, all_within, read_block
from tvmlite._display.profile import line_text
from tvmlite._display.tables import counted, printable, shorten

_READABLE_BOXES = 50
_MOST_INCHES_WIDE = 8
_MOST_IN_A_FUSED_BOX = 12
_MOST_NESTED_FRAMES = 32
_REORDERINGS = ("aten::clone", "aten::contiguous", "tl::clone_dim_order")
# Every box brings its own background, so the drawing suits light and dark themes.
_FILLS = {
    "plain": "#ffffff",
    "fused": "#dcfce7",
    "folded": "#ede9fe",
    "writes": "#fecaca",
    "reorders": "#bfdbfe",
    "unsupported": "#fde047",
    "control": "#e5e7eb",
}
_CLUSTER_FILLS = ("#f1f5f9", "#e2e8f0")
_LINE, _WRITE_LINE, _INK = "#7c8798", "#dc2626", "#111827"


def _is_frame(node: Node) -> bool:
    """Whether what the node holds is drawn too."""
    if node.kind == "region":
        return len(node.blocks[0].nodes) > _MOST_IN_A_FUSED_BOX
    return bool(node.blocks)


def _size(nodes: Sequence[Node]) -> int:
    return sum(node.kind != "region" for node in all_within(nodes))


class _Group(NamedTuple):
    """Consecutive nodes that are drawn as one box with this title, or a lone node if it is None."""

    title: str | None
    nodes: list[Node]


class _Folding(NamedTuple):
    depth: int
    """Submodules this many names deep are folded."""
    run: int = 1
    """So many other operators in a row are folded too."""
    frames_left: int = _MOST_NESTED_FRAMES
    """Branches and loops that are nested more deeply than this are folded too."""

    def inside_a_frame(self) -> _Folding:
        return self._replace(frames_left=self.frames_left - 1)

    def groups(self, nodes: Sequence[Node]) -> Iterator[_Group]:
        def submodule(node: Node) -> str:
            return ".".join(node.scope[: self.depth]) if len(node.scope) >= self.depth else ""

        def key(node: Node) -> tuple[str, bool]:
            return submodule(node), self.frames_left > 0 and not submodule(node) and _is_frame(node)

        for (path, is_frame), same in itertools.groupby(nodes, key):
            members = list(same)
            size = len(members) if path else 1 if is_frame else self.run
            for start in range(0, len(members), size):
                part = members[start : start + size]
                is_lone = len(part) == 1 and (is_frame or not _is_frame(part[0]))
                yield _Group(None if is_lone else path or "…", part)

    def box_count(self, nodes: Sequence[Node]) -> int:
        groups = list(self.groups(nodes))
        opened = (g.nodes[0] for g in groups if g.title is None and _is_frame(g.nodes[0]))
        inside = self.inside_a_frame()
        return len(groups) + sum(inside.box_count(b.nodes) for node in opened for b in node.blocks)


def _choose_folding(body: Block) -> _Folding:
    """The least folding that is readable."""
    deepest = max((len(node.scope) for node in all_within(body.nodes)), default=0)
    for depth in range(deepest + 1, 0, -1):
        if _Folding(depth).box_count(body.nodes) <= _READABLE_BOXES:
            return _Folding(depth)
    boxes = _Folding(1).box_count(body.nodes)
    return _Folding(1, run=1 if boxes <= 4 * _READABLE_BOXES else boxes // _READABLE_BOXES)


def _short(operator: str) -> str:
    return operator.rpartition("::")[2]


def _call_text(node: Node) -> str:
    """Without the options at the end that are switched off."""
    shown = [each.constant or each.name or "·" for each in node.inputs]
    while len(shown) > 1 and shown[-1] in ("None", "False") and node.operator.startswith("aten::"):
        shown.pop()
    return f"{_short(node.operator)}({shorten(', '.join(shown), 28)})"


class _Drawer:
    def __init__(
        self,
        graphviz: Any,
        graph: Any,
        folding: _Folding,
        writes: set[tuple[int, int]],
        prefix: str,
    ) -> None:
        self._graphviz = graphviz
        self._top = self._graph = graph
        self._folding = folding
        self._writes = writes
        self._writers = {node for node, _ in writes}
        self._depth = 0
        self._names = (f"{prefix}{i}" for i in itertools.count())
        self._steps = itertools.count(1)
        self._boxes: list[str] = []
        self._box_of: dict[int, str] = {}
        self._edges: dict[tuple[str, str], dict[str, str]] = {}

    def draw(self, name: str, body: Block) -> None:
        for parameter in body.parameters[1:]:
            self._box(
                [f"{parameter.name}: {parameter.type}"],
                "control",
                defines=[parameter],
                shape="oval",
            )
        self._block(body)
        if any(result.constant is None for result in body.results):
            self._connect(body.results, self._box([f"{name} returns"], "control", shape="oval"))
        for (tail, head), look in self._edges.items():
            self._top.edge(tail, head, **look)

    def _escaped(self, text: str) -> str:
        return str(self._graphviz.escape(printable(shorten(text, 60)).replace("&", "&amp;")))

    def _box(
        self,
        lines: Sequence[str],
        fill: str,
        defines: Sequence[Var] = (),
        tip: str = "",
        shape: str = "box",
    ) -> str:
        name = next(self._names)
        label = self._graphviz.nohtml("\\n".join(map(self._escaped, filter(None, lines))))
        tooltip = self._graphviz.nohtml(self._escaped(tip or lines[0]))
        self._graph.node(name, label, fillcolor=_FILLS[fill], shape=shape, tooltip=tooltip)
        self._boxes.append(name)
        self._box_of.update((variable.id, name) for variable in defines)
        return name

    def _connect(self, variables: Sequence[Var], box: str, **look: str) -> None:
        for variable in variables:
            tail = self._box_of.get(variable.id, box)
            if tail != box:
                self._edges.setdefault((tail, box), {}).update(look)

    @contextmanager
    def _cluster(self, title: str, fill: str | None = None) -> Iterator[None]:
        outer = self._graph
        with outer.subgraph(name=f"cluster_{next(self._names)}") as self._graph:
            label = self._graphviz.nohtml(self._escaped(title))
            self._graph.attr(
                label=label, tooltip=label, fillcolor=fill or _CLUSTER_FILLS[self._depth % 2]
            )
            self._graph.attr(style="rounded,filled", color=_LINE, labeljust="l")
            self._depth += 1
            yield
            self._depth -= 1
        self._graph = outer

    def _block(self, block: Block) -> None:
        folding, self._folding = self._folding, self._folding.inside_a_frame()
        for title, nodes in folding.groups(block.nodes):
            node = nodes[0]
            if title is not None:
                self._operators([title, counted(_size(nodes), "operator")], "folded", nodes)
            elif node.kind == "if":
                self._branch(node)
            elif node.kind == "loop":
                self._loop(node)
            elif _is_frame(node):
                self._region(node)
            elif node.kind == "region":
                inner = dict.fromkeys(
                    _short(each.operator) for each in all_within(node.blocks[0].nodes)
                )
                self._operators([", ".join(inner), "fused" * (len(inner) > 1)], "fused", nodes)
            else:
                self._operators(
                    [_call_text(node)],
                    "unsupported" if node.kind == "unsupported" else "plain",
                    nodes,
                )
        self._folding = folding

    def _operators(self, lines: list[str], fill: str, nodes: list[Node]) -> None:
        """One box for these nodes and all that is inside them."""
        everything = list(all_within(nodes))
        found = {
            "writes": any(node.id in self._writers for node in everything),
            "reorders": any(node.operator in _REORDERINGS for node in everything),
        }
        marks = [mark for mark in found if found[mark]]
        if marks and fill != "folded":
            fill = marks[0]
        scope = "" if fill == "folded" else ".".join(nodes[0].scope)
        lines[0] = f"{next(self._steps)}. {lines[0]}"  # edges alone do not show a write's turn
        outputs = [output for node in nodes for output in node.outputs]
        box = self._box(
            [*lines, scope, " and ".join(marks)], fill, outputs, line_text(nodes[0].source)
        )
        for node in everything:
            self._connect([*node.inputs, *(v for block in node.blocks for v in block.results)], box)
            written = [each for each in node.inputs if (node.id, each.id) in self._writes]
            self._connect(written, box, color=_WRITE_LINE, penwidth="2")

    def _region(self, node: Node) -> None:
        (body,) = node.blocks
        with self._cluster(f"{_short(node.operator)}, fused", _FILLS["fused"]):
            self._block(body)
        for output, result in zip(node.outputs, body.results, strict=True):
            if result.id in self._box_of:
                self._box_of[output.id] = self._box_of[result.id]

    def _branch(self, node: Node) -> None:
        with self._cluster(node.source[2] if node.source and node.source[2] else "if"):
            test = self._box(["if"], "control", shape="diamond")
            self._connect(node.inputs, test)
            for title, block in zip(("then", "else"), node.blocks, strict=True):
                if block.nodes:
                    first = len(self._boxes)
                    with self._cluster(title):
                        self._block(block)
                    self._edges.setdefault((test, self._boxes[first]), {"style": "dotted"})
            if node.outputs:
                merged = self._box(
                    [self._listed(node.outputs) or "result"], "control", node.outputs, shape="oval"
                )
                for block in node.blocks:
                    self._connect(block.results, merged)
                self._edges.setdefault((test, merged), {"style": "invis"})

    def _loop(self, node: Node) -> None:
        (body,) = node.blocks
        with self._cluster(node.source[2] if node.source and node.source[2] else "loop"):
            start = self._box(
                ["each turn", self._listed(body.parameters)],
                "control",
                body.parameters,
                shape="oval",
            )
            self._connect(node.inputs, start)
            self._block(body)
            end = self._box(["next turn"], "control", node.outputs, shape="oval")
            self._connect(body.results, end)
            self._edges[end, start] = {"style": "dashed", "constraint": "false"}
            self._edges.setdefault((start, end), {"style": "invis"})

    @staticmethod
    def _listed(variables: Sequence[Var]) -> str:
        return ", ".join(variable.name for variable in variables if variable.name)


def _import_graphviz() -> Any:
    try:
        import graphviz  # type: ignore[import-untyped, import-not-found, unused-ignore]
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            "graph() needs Graphviz: pip install graphviz. ir() shows the same as text.",
            name="graphviz",
        ) from None
    if shutil.which("dot") is None:
        raise FileNotFoundError(
            "graph() needs Graphviz's program dot: install it with `apt install graphviz`, "
            "`brew install graphviz` or `conda install graphviz`"
        )
    return graphviz


def draw(method: _core.Caller, depth: int | None) -> Any:
    if depth is not None and depth < 1:
        raise ValueError(f"depth must be at least 1, not {depth}")
    graphviz = _import_graphviz()
    font = {"fontname": "Helvetica", "fontsize": "11", "fontcolor": _INK}
    graph = graphviz.Digraph(
        graph_attr={
            **font,
            "bgcolor": "transparent",
            "size": f"{_MOST_INCHES_WIDE},1000",
            "ranksep": "0.3",
            "nodesep": "0.25",
        },
        node_attr={**font, "style": "rounded,filled", "color": _LINE, "height": "0.3"},
        edge_attr={"color": _LINE, "arrowsize": "0.7"},
    )
    instance, overloads = _core.target(method)
    for index in overloads:
        body = read_block(_core.graph(instance, index))
        folding = _choose_folding(body) if depth is None else _Folding(depth)
        drawer = _Drawer(graphviz, graph, folding, set(_core.writes(instance, index)), f"m{index}_")
        drawer.draw(_core.signatures(instance)[index][0], body)
    return graph
