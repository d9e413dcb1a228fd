"""The simplest register allocator, as an external pass: every value lives in the frame.

Each instruction reloads its inputs just before it, and spills its results just after.
It reads machine IR as JSON on standard input, and writes it on standard output.
"""

import json
import sys
from typing import Any

Node = dict[str, Any]


def class_of(register: str) -> str:
    return "float" if register.startswith("vf") else "int"


def is_virtual(register: str) -> bool:
    return register.startswith("v")


class Allocator:
    def __init__(self, function: Node, free: dict[str, list[str]]) -> None:
        self.function = function
        self.free = free
        self.slots: dict[str, int] = {}
        self.sizes = {
            operand["register"]: operand["bytes"]
            for block in function["blocks"]
            for instruction in block["code"]
            for operand in instruction["operands"]
            if "bytes" in operand
        }

    def transfer(self, kind: str, real: str, value: str, place: str = "") -> Node:
        """Spills or reloads `value`. Each `place` is another slot for it."""
        if value + place not in self.slots:
            size = self.sizes.get(value, 16 if class_of(value) == "float" else 8)
            self.slots[value + place] = len(self.function["slots"])
            self.function["slots"].append({"size": size, "align": min(size, 16)})
        return {
            "kind": kind,
            "operands": [
                {"register": real, "role": "use" if kind == "spill" else "def"}
            ],
            "immediate": {"slot": [self.slots[value + place], 0]},
        }

    def rewrite(self, instruction: Node) -> list[Node]:
        taken = {
            operand.get("fixed", operand["register"])
            for operand in instruction["operands"]
        }
        before, after = [], []
        for operand in instruction["operands"]:
            value = operand["register"]
            if is_virtual(value):
                free = (it for it in self.free[class_of(value)] if it not in taken)
                operand["register"] = real = operand.get("fixed") or next(free)
                taken.add(real)
                if operand["role"] == "use":
                    before.append(self.transfer("reload", real, value))
                else:
                    after.append(self.transfer("spill", real, value))
        return [*before, instruction, *after]

    def copy(
        self, source: str, source_place: str, target: str, target_place: str
    ) -> list[Node]:
        real = self.free[class_of(target)][0]
        return [
            self.transfer("reload", real, source, source_place),
            self.transfer("spill", real, target, target_place),
        ]

    def run(self) -> None:
        parameters = {
            block["name"]: block["parameters"] for block in self.function["blocks"]
        }
        for block in self.function["blocks"]:
            code = []
            # A jump may exchange parameters, so their new values wait in other slots.
            for parameter in block["parameters"]:
                code += self.copy(parameter, " next", parameter, "")
            for instruction in block["code"]:
                if instruction["kind"] == "jump":
                    targets = parameters[block["successors"][0]]
                    for argument, parameter in zip(
                        block["arguments"], targets, strict=True
                    ):
                        code += self.copy(argument, "", parameter, " next")
                code += self.rewrite(instruction)
            block.update(code=code, parameters=[], arguments=[])


def main() -> None:
    module = json.load(sys.stdin)
    for function in module["functions"]:
        Allocator(function, module["registers"]["caller_saved"]).run()
    json.dump(module, sys.stdout)


if __name__ == "__main__":
    main()
