"""A front end for Bril, the teaching IR: its core, float, memory and character operations.

It reads Bril's text on standard input, and writes callpipe's IR for a 64-bit target.
Each Bril variable becomes an IR variable, which the pass `ssa` then removes.
"""

import re
import struct
import sys
from collections.abc import Iterator
from dataclasses import dataclass

TOKEN = re.compile(
    r"\s+|#.*|('\\?.'|[@.]?[\w%][\w%.]*(?:(?<=\d[eE])[-+]\d+)?|[-+][\w.+-]+|.)"
)
ESCAPES = dict(zip("0abtnvfr", "\0\a\b\t\n\v\f\r", strict=True))

ARITHMETIC = {
    op: op for op in ["add", "sub", "mul", "and", "or", "fadd", "fsub", "fmul", "fdiv"]
}
COMPARISONS = {"eq": "eq", "ceq": "eq", "feq": "feq"} | {
    prefix + order: ("f" if prefix == "f" else "s") + order
    for prefix in ["", "c", "f"]
    for order in ["lt", "le", "gt", "ge"]
}

# Printing, reading the arguments, and Bril's division, which stops at zero and wraps otherwise.
RUNTIME = r"""
internal constant @.int = { "%ld\0" }
internal constant @.char = { "%lc\0" }
internal constant @.text = { "%s\0" }
internal constant @.fixed = { "%.17f\0" }
internal constant @.exponent = { "%.17e\0" }
internal constant @.true = { "true\0" }
internal constant @.false = { "false\0" }
internal constant @.nan = { "NaN\0" }
internal constant @.infinity = { "-Infinity\0" }
internal constant @.arguments = { "error: wrong number of arguments\0" }

internal function @.print_int(i64 %x) {
  %1: i32 = call @printf(i64 @.int, ..., i64 %x)
  return
}
internal function @.print_char(i64 %x) {
  %1: i32 = trunc %x
  %2: i32 = call @printf(i64 @.char, ..., i32 %1)
  return
}
internal function @.print_bool(i64 %x) {
  %1: i32 = ne %x, 0
  %2: i64 = select %1, @.true, @.false
  %3: i32 = call @printf(i64 @.text, ..., i64 %2)
  return
}
internal function @.print_float(f64 %x) {
  %size: f64 = fabs %x
  %is_finite: i32 = fle %size, 1.7976931348623157e308
  branch %is_finite, finite, other
finite:
  %is_large: i32 = fge %size, 1e10
  %is_small: i32 = fle %size, 1e-10
  %is_not_zero: i32 = fne %size, 0.0
  %1: i32 = and %is_small, %is_not_zero
  %2: i32 = or %is_large, %1
  %format: i64 = select %2, @.exponent, @.fixed
  %3: i32 = call @printf(i64 %format, ..., f64 %x)
  return
other:
  %is_negative: i32 = flt %x, 0.0
  %infinity: i64 = select %is_negative, @.infinity, @.infinity+1
  %is_nan: i32 = fne %x, %x
  %text: i64 = select %is_nan, @.nan, %infinity
  %4: i32 = call @printf(i64 @.text, ..., i64 %text)
  return
}
internal function @.read_int(i64 %text) -> i64 {
  %1: i64 = call @atol(i64 %text)
  return %1
}
internal function @.read_float(i64 %text) -> f64 {
  %1: f64 = call @atof(i64 %text)
  return %1
}
internal function @.read_bool(i64 %text) -> i64 {
  %1: i32 = call @strcmp(i64 %text, i64 @.true)
  %2: i32 = eq %1, 0
  %3: i64 = zext %2
  return %3
}
internal function @.divide(i64 %a, i64 %b) -> i64 {
  switch %b, usual, [0] zero, [-1] negate
usual:
  %1: i64 = sdiv %a, %b
  return %1
negate:
  %2: i64 = sub 0, %a
  return %2
zero:
  trap
}
"""


@dataclass
class Instruction:
    line: int
    op: str
    args: list[str]
    result: str = ""
    type: str = ""


@dataclass
class Function:
    name: str
    parameters: dict[str, str]
    type: str
    body: list[Instruction]


class Parser:
    def __init__(self, text: str) -> None:
        self.tokens: list[tuple[int, str]] = [
            (number, token)
            for number, line in enumerate(text.splitlines(), 1)
            for token in TOKEN.findall(line)
            if token
        ][::-1]
        self.line = 1

    def take(self, expected: str = "") -> str:
        if not self.tokens:
            sys.exit(f"line {self.line}: the program ends too early")
        self.line, token = self.tokens.pop()
        if expected and token != expected:
            sys.exit(f"line {self.line}: expected `{expected}`, found `{token}`")
        return token

    def eat(self, token: str) -> bool:
        return bool(self.tokens) and self.tokens[-1][1] == token and bool(self.take())

    def type(self) -> str:
        name = self.take()
        if name == "ptr":
            self.take("<")
            self.type()
            self.take(">")
        elif name not in ("int", "bool", "float", "char"):
            sys.exit(f"line {self.line}: the type `{name}` is not supported")
        return name

    def functions(self) -> Iterator[Function]:
        while self.tokens:
            function = Function(self.take(), {}, "", [])
            if not function.name.startswith("@"):
                sys.exit(
                    f"line {self.line}: expected a function, found `{function.name}`"
                )
            if self.eat("("):
                while not self.eat(")"):
                    name, _ = self.take(), self.take(":")
                    function.parameters[name] = self.type()
                    self.eat(",")
            function.type = self.type() if self.eat(":") else ""
            self.take("{")
            while not self.eat("}"):
                function.body.append(self.instruction())
            yield function

    def instruction(self) -> Instruction:
        first = self.take()
        instruction = Instruction(self.line, first, [])
        if first.startswith(".") and self.eat(":"):
            return Instruction(self.line, "label", [first])
        if self.eat(":"):
            instruction.result, instruction.type = first, self.type()
            self.take("=")
            instruction.op = self.take()
        while not self.eat(";"):
            instruction.args.append(self.take())
        return instruction


def ir_type(type: str) -> str:
    """Every value and every cell of memory takes eight bytes."""
    return "f64" if type == "float" else "i64"


def ir_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", lambda it: f".{ord(it[0]):x}.", name)


def constant(text: str, type: str) -> str:
    if type == "float":
        return f"0x{struct.pack('>d', float(text)).hex()}"
    if type == "char":
        return str(ord(ESCAPES[text[2]] if len(text) == 4 else text[1]))
    return str(["false", "true"].index(text) if type == "bool" else int(text))


class Translator:
    def __init__(self, function: Function, functions: dict[str, Function]) -> None:
        self.function = function
        self.functions = functions
        self.types = function.parameters | {
            it.result: it.type for it in function.body if it.result
        }
        self.lines: list[str] = []

    def temporary(self, type: str, computed: str) -> str:
        self.lines.append(f"%t{len(self.lines)}: {type} = {computed}")
        return f"%t{len(self.lines) - 1}"

    def end_block(self, terminator: str) -> str:
        """What follows a terminator needs a block, even if nothing leads there."""
        return f"{terminator}\nunused{len(self.lines)}:"

    def typed(self, name: str) -> str:
        return f"{ir_type(self.types[name])} %v{ir_name(name)}"

    def translate(self, it: Instruction) -> str:
        labels = [f"l{ir_name(arg[1:])}" for arg in it.args if arg.startswith(".")]
        names = (
            [] if it.op == "const" else [arg for arg in it.args if arg[0] not in ".@"]
        )
        args = [self.typed(name).split()[1] for name in names]
        match it.op, args, labels:
            case "const", _, _:
                return f"copy {constant(it.args[0], it.type)}"
            case "id" | "int2char" | "char2int", [a], []:
                return f"copy {a}"
            case op, [a, b], [] if op in ARITHMETIC:
                return f"{op} {a}, {b}"
            case op, [a, b], [] if op in COMPARISONS:
                return f"zext {self.temporary('i32', f'{COMPARISONS[op]} {a}, {b}')}"
            case "not", [a], []:
                return f"xor {a}, 1"
            case "div", [a, b], []:
                return f"call @.divide(i64 {a}, i64 {b})"
            case "label", [], [label]:
                # A Bril loop may run for ever.
                return f"jump {label}\n{label}:\nendless"
            case "jmp", [], [label]:
                return self.end_block(f"jump {label}")
            case "br", [a], [yes, no]:
                return self.end_block(
                    f"branch {self.temporary('i32', f'trunc {a}')}, {yes}, {no}"
                )
            case "ret", _, []:
                return self.end_block(" ".join(["return", *args]))
            case "call", _, []:
                [callee] = (
                    self.functions[arg] for arg in it.args if arg.startswith("@")
                )
                if [self.types[name] for name in names] != list(
                    callee.parameters.values()
                ):
                    sys.exit(f"line {it.line}: `{callee.name}` takes other arguments")
                call = f"call @bril.{ir_name(callee.name[1:])}({', '.join(map(self.typed, names))})"
                return (
                    call
                    if it.result or not callee.type
                    else f"%t{len(self.lines)}: {ir_type(callee.type)} = {call}"
                )
            case "print", _, []:
                for index, name in enumerate(names):
                    if index > 0:
                        self.temporary("i32", "call @putchar(i32 32)")
                    type = self.types[name].replace("ptr", "int")
                    self.lines.append(f"call @.print_{type}({self.typed(name)})")
                return f"%t{len(self.lines)}: i32 = call @putchar(i32 10)"
            case "alloc", [count], []:
                return f"call @calloc(i64 {count}, i64 8)"
            case "free", [address], []:
                return f"call @free(i64 {address})"
            case "ptradd", [address, count], []:
                return f"ptradd {address}, {self.temporary('i64', f'shl {count}, 3')}"
            case "load", [address], []:
                return f"load {ir_type(it.type)} {address}"
            case "store", [address, value], []:
                return f"store {ir_type(self.types[names[1]])} {address}, {value}"
            case "nop", [], []:
                return ""
        sys.exit(f"line {it.line}: `{it.op}` with these arguments is not supported")

    def text(self) -> str:
        function = self.function
        parameters = [
            f"{ir_type(type)} %p{n}"
            for n, type in enumerate(function.parameters.values())
        ]
        result = f" -> {ir_type(function.type)}" if function.type else ""
        self.lines = [
            f"internal function @bril.{ir_name(function.name[1:])}({', '.join(parameters)}){result} {{"
        ]
        self.lines += [
            f"var %v{ir_name(name)}: {ir_type(type)}"
            for name, type in self.types.items()
        ]
        self.lines += [
            f"%v{ir_name(name)} = copy %p{n}"
            for n, name in enumerate(function.parameters)
        ]
        for it in function.body:
            try:
                computed = self.translate(it)
            except (KeyError, ValueError, IndexError) as why:
                sys.exit(
                    f"line {it.line}: this `{it.op}` has an unknown name or a bad value: {why}"
                )
            self.lines.append(
                f"%v{ir_name(it.result)} = {computed}" if it.result else computed
            )
        return "\n".join([*self.lines, "trap" if function.type else "return", "}"])


def entry(main: Function) -> str:
    """C's `main`, which reads the arguments of Bril's."""
    lines = [
        "function @main(i32 %count, i64 %words) -> i32 {",
        f"%is_right: i32 = eq %count, {len(main.parameters) + 1}",
        "branch %is_right, start, wrong",
        "wrong:\n%1: i32 = call @puts(i64 @.arguments)\nreturn 2\nstart:",
    ]
    arguments = []
    for n, type in enumerate(main.parameters.values(), 1):
        if type not in ("int", "bool", "float"):
            sys.exit(f"`@main` cannot take a `{type}`")
        lines.append(
            f"%at{n}: i64 = ptradd %words, {8 * n}\n%word{n}: i64 = load i64 %at{n}"
        )
        lines.append(f"%a{n}: {ir_type(type)} = call @.read_{type}(i64 %word{n})")
        arguments.append(f"{ir_type(type)} %a{n}")
    result = f"%2: {ir_type(main.type)} = " if main.type else ""
    return "\n".join(
        [*lines, f"{result}call @bril.main({', '.join(arguments)})", "return 0", "}"]
    )


def main() -> None:
    [target] = sys.argv[1:]
    text = sys.stdin.buffer.read().decode(errors="replace")
    functions = {it.name: it for it in Parser(text).functions()}
    if "@main" not in functions:
        sys.exit("there is no `@main`")
    bodies = [Translator(it, functions).text() for it in functions.values()]
    print(f"ir 2 {target}", RUNTIME, *bodies, entry(functions["@main"]), sep="\n")


if __name__ == "__main__":
    main()
