"""How the time to compile grows from a graph of 10,000 nodes to one of 100,000.

python benchmarks/compile_scaling.py [KIND...]
"""

import sys
import time

import torch

import tvmlite

Value = torch._C.Value


class Builder:
    """Makes a graph node by node, since PyTorch is slow to parse a source of this size."""

    def __init__(self) -> None:
        self.graph = torch._C.Graph()
        self.input, self.weight = self.graph.addInput(), self.graph.addInput()
        self.none, self.zero = self.graph.insertConstant(None), self.graph.insertConstant(0)
        self.node_count = 0

    def call(self, name: str, *inputs: Value) -> Value:
        self.node_count += 1
        return self.graph.insertNode(self.graph.create(name, inputs)).output()

    def elementwise(self, x: Value) -> Value:
        return self.call("aten::tanh", self.call("aten::mul", x, self.weight))

    def products(self, x: Value) -> Value:
        return self.call("aten::relu", self.call("aten::matmul", x, self.weight))

    def clones(self, x: Value) -> Value:
        copy = self.call("aten::clone", x, self.none)
        self.call("aten::mul_", self.call("aten::select", copy, self.zero, self.zero), self.weight)
        return self.call("aten::t", copy)

    def views(self, x: Value) -> Value:
        return self.call("aten::mul_", self.call("aten::t", x), self.weight)

    def branches(self, x: Value) -> Value:
        result = self.call("prim::If", self.call("aten::Bool", x).setType(torch.BoolType.get()))
        for name in ("aten::neg", "aten::neg_"):
            block = result.node().addBlock()
            self.graph.setInsertPoint(block)
            block.registerOutput(self.call(name, x))
        self.graph.setInsertPoint(self.graph.block())
        return result


KINDS = ("elementwise", "products", "clones", "views", "branches")


def make_function(kind: str, node_count: int) -> object:
    builder = Builder()
    x = builder.input
    while builder.node_count < node_count:
        x = getattr(builder, kind)(x)
    builder.graph.registerOutput(x)
    return torch._C._create_function_from_graph(kind, builder.graph)


def seconds_to_compile(kind: str, node_count: int) -> float:
    function = make_function(kind, node_count)
    began = time.process_time()
    tvmlite.compile(function)
    return time.process_time() - began


def main() -> None:
    seconds_to_compile("views", 10)
    for kind in sys.argv[1:] or KINDS:
        small, large = seconds_to_compile(kind, 10_000), seconds_to_compile(kind, 100_000)
        print(f"{kind:12}{small:6.2f} s, then {large:6.2f} s: {large / small:.1f} times as long")


if __name__ == "__main__":
    main()
