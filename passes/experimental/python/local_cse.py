"""Within each block, reuses the result of arithmetic that was already done.

    %1: i32 = mul %x, %y          %1: i32 = mul %x, %y
    %2: i32 = mul %y, %x    =>    %2: i32 = copy %1

The module comes as JSON on standard input, and goes back on standard output.
"""

import json
import sys
from typing import Any

Node = dict[str, Any]

COMMUTATIVE = {"add", "mul", "and", "or", "xor", "eq", "ne"}
CONVERSIONS = {"sext", "zext", "trunc"}
ARITHMETIC = COMMUTATIVE | CONVERSIONS | {"ptradd", "sub", "shl", "lshr", "ashr"}


def reuse_results(block: Node) -> None:
    computed: dict[tuple[object, ...], str] = {}
    original: dict[str, str] = {}
    for instruction in block["instructions"]:
        op = instruction["op"]
        if op not in ARITHMETIC:
            continue
        args = [original.get(arg, arg) for arg in instruction["args"]]
        if op in COMMUTATIVE:
            args.sort()
        result = instruction["result"]
        # `add nsw` promises more than `add`, so one cannot stand for the other.
        key = (op, instruction.get("nsw", False), result["type"], *args)
        earlier = computed.setdefault(key, result["name"])
        if earlier != result["name"]:
            original[result["name"]] = earlier
            instruction.update(op="copy", args=[earlier], nsw=False)


def main() -> None:
    module = json.load(sys.stdin.buffer)
    for function in module["functions"]:
        for block in function["blocks"]:
            reuse_results(block)
    json.dump(module, sys.stdout)


if __name__ == "__main__":
    main()
