"""The Rust side of the package. The classes of the IR are public, as `callpipe.Function` and so on.

A list that a property gives is a copy, so a pass may edit while it goes through one. Wherever an
operand is wanted, a number takes its type from its place.
"""

from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias, final

__all__ = [
    "FEATURES",
    "VERSION",
    "Block",
    "Build",
    "Builder",
    "Function",
    "InductionVariable",
    "Instruction",
    "Loop",
    "Polynomial",
    "TripCount",
    "Units",
    "Value",
    "is_pass",
    "main",
    "pipelines",
    "suite",
    "tables",
]

_Operand: TypeAlias = Value | int | float
_Edge: TypeAlias = tuple[Block, int]
_Exit: TypeAlias = Literal[
    "jump", "branch", "switch", "indirect_jump", "return", "trap", "unreachable"
]
_Factor: TypeAlias = (
    tuple[Literal["base", "signed", "unsigned"], Value]
    | tuple[Literal["iteration", "triangle"], Loop]
)
_Stored: TypeAlias = tuple[list[bytes], list[str], int]

VERSION: str
FEATURES: list[str]

def main(words: Sequence[str]) -> int: ...
def pipelines() -> list[str]: ...
def is_pass(name: str) -> bool: ...
def suite() -> list[tuple[str, list[str]]]: ...
def tables(rows: str) -> tuple[str, str]: ...

@final
class Build:
    def __new__(
        cls,
        text: str,
        machine: tuple[str | None, str | None, str | None],
        flags: Sequence[str],
        folder: str,
        allow_commands: bool,
    ) -> Build: ...
    def passes(self) -> list[str]: ...
    def compile(self, files: Sequence[str], until: str) -> Units: ...
    def restore(self, stored: _Stored) -> Units: ...

@final
class Units:
    def copy(self) -> Units: ...
    def store(self) -> _Stored: ...
    def text(self, analysis: str | None) -> str: ...
    def features(self) -> list[int]: ...
    def graph(self) -> tuple[list[tuple[str, str, str]], list[tuple[int, int, str, int]]]: ...
    def functions(self) -> list[Function]: ...
    def remaining(self) -> list[str]: ...
    def step(self) -> bool: ...
    def run(self, name: str, options: str) -> bool: ...
    def call(self, name: str, body: Callable[[Function], object]) -> bool: ...
    def execute(
        self, arguments: Sequence[str], input: bytes, options: str
    ) -> tuple[str, bytes, bytes]: ...

@final
class Function:
    """A function in SSA form. `str` gives its text."""

    @property
    def name(self) -> str: ...
    @property
    def entry(self) -> Block: ...
    @property
    def parameters(self) -> list[Value]: ...
    @property
    def blocks(self) -> list[Block]:
        """In the order of the layout."""
    @property
    def reverse_postorder(self) -> list[Block]:
        """The reachable blocks, each before its successors except along back edges."""
    @property
    def instructions(self) -> list[Instruction]: ...
    @property
    def loops(self) -> list[Loop]:
        """Inner loops come first."""
    @property
    def pointer_type(self) -> str: ...
    @property
    def registers(self) -> int:
        """How many registers the target's cost model reckons with."""
    def is_immediate(self, number: int) -> bool:
        """Whether an arithmetic instruction of the target holds `number` in itself."""
    def attributes(self, symbol: str) -> list[str]:
        """Those of a symbol of the module, as the text form spells them."""
    def number(self, type: str, number: _Operand) -> Value: ...
    def address_of(self, symbol: str) -> Value: ...
    def clobbers(self) -> dict[Instruction, Instruction | Block]:
        """Memory SSA: each plain load, with the write or the phi that may last have changed it."""
    def add_block(self) -> Block:
        """Adds an empty block that ends in `unreachable`."""
    def remove_unreachable_blocks(self) -> None: ...
    def merge_blocks(self) -> int:
        """Merges each block into its only predecessor where it can, and counts those."""
    def copy_blocks(
        self, blocks: Sequence[Block], entries: Sequence[_Edge], kept: Sequence[_Edge] = ...
    ) -> dict[Block, Block]:
        """Copies blocks, sends the edges `entries` to the copies, and repairs SSA form.

        An edge between two of the blocks joins their copies, unless it is in `kept`: then its copy
        leads to the original. So `copy_blocks(loop.blocks, loop.entries, loop.back_edges)` peels.
        """
    def verify(self) -> None:
        """Raises if the IR breaks a rule. This also happens when the pass ends."""
    def count(self, counter: str, amount: int = 1) -> None:
        """Adds to a counter of the pass, which `--stats` and `compare` report."""
    def remark(self, at: Instruction | Block, message: str, counter: str | None = None) -> None:
        """Explains a decision under `--remarks`, and adds one to `counter`."""
    def _repr_html_(self) -> str: ...

@final
class Block:
    """A basic block with its terminator. An edge is a block and an index into its `successors`."""

    @property
    def parameters(self) -> list[Value]:
        """Its phis."""
    @property
    def instructions(self) -> list[Instruction]: ...
    @property
    def exit(self) -> _Exit: ...
    @property
    def operand(self) -> Value | None:
        """What the terminator tests or returns."""
    @property
    def condition(self) -> Value | None:
        """The operand of a `branch`, which takes edge 0 unless that is zero."""
    @property
    def cases(self) -> list[tuple[int, int, int]]:
        """Those of a `switch`: the least number, the greatest, and the edge."""
    @property
    def successors(self) -> list[Block]: ...
    @property
    def predecessors(self) -> list[_Edge]: ...
    @property
    def loop(self) -> Loop | None:
        """The innermost loop that holds it."""
    @property
    def size(self) -> int:
        """About how many machine instructions it becomes."""
    @property
    def can_copy(self) -> bool: ...
    @property
    def is_removed(self) -> bool: ...
    def edge_args(self, edge: int) -> list[Value]: ...
    def dominates(self, other: Block) -> bool: ...
    def immediate_dominator(self) -> Block | None: ...
    def post_dominates(self, other: Block) -> bool: ...
    def frequency(self) -> float:
        """How often it is expected to run for each call."""
    def profiled_runs(self) -> float | None:
        """About how often it ran in the training run, if there is a profile."""
    def live_in(self) -> list[Value]:
        """The values that are live at its start, without its own parameters."""
    def at_end(self) -> Builder: ...
    def add_parameter(self, type: str) -> Value:
        """Each edge into the block then needs `redirect`, with one more argument."""
    def set_operand(self, value: _Operand) -> None: ...
    def always_take(self, edge: int) -> None:
        """Makes the terminator a jump along one of its edges."""
    def redirect(self, edge: int, to: Block, args: Sequence[_Operand] = ...) -> None: ...
    def split_edge(self, edge: int) -> Block:
        """Puts an empty block on an edge."""
    def jump(self, to: Block, args: Sequence[_Operand] = ...) -> None:
        """Replaces the terminator, as do `branch`, `ret` and `trap`."""
    def branch(
        self,
        condition: Value,
        if_true: Block,
        if_false: Block,
        true_args: Sequence[_Operand] = ...,
        false_args: Sequence[_Operand] = ...,
    ) -> None: ...
    def ret(self, value: _Operand | None = None) -> None: ...
    def trap(self) -> None: ...

@final
class Instruction:
    """An instruction. Operations and types are named as in the text form."""

    @property
    def op(self) -> str: ...
    @property
    def args(self) -> list[Value]: ...
    @property
    def result(self) -> Value | None: ...
    @property
    def block(self) -> Block: ...
    @property
    def nsw(self) -> bool: ...
    @property
    def effect(self) -> Literal["pure", "traps", "reads", "writes"]:
        """Only a pure one may run where the program would not. All but `writes` may be dropped."""
    @property
    def callee(self) -> str | None:
        """The function that a direct call names."""
    @property
    def memory_type(self) -> str | None:
        """What a load, store or atomic operation moves, such as `u8`."""
    @property
    def is_plain_access(self) -> bool:
        """Whether it is an access that is neither volatile nor atomic."""
    @property
    def key(self) -> str:
        """Equal for instructions of one function with the same operation, details and operands."""
    @property
    def size(self) -> int:
        """About how many machine instructions it becomes."""
    @property
    def latency(self) -> int:
        """About how many cycles its result takes."""
    @property
    def is_removed(self) -> bool: ...
    def may_write(self, access: Instruction) -> bool:
        """Whether it can change the memory that `access` loads or stores."""
    def may_read(self, access: Instruction) -> bool:
        """Whether it can see that memory."""
    def is_same_place(self, access: Instruction) -> bool:
        """Whether both are sure to access the same bytes."""
    def is_always_valid(self) -> bool:
        """Whether its memory is sure to exist, even where the program would not access it."""
    def may_stop(self) -> bool:
        """Whether the program may stop, wait or be seen to act here."""
    def before(self) -> Builder: ...
    def after(self) -> Builder: ...
    def set_arg(self, index: int, value: _Operand) -> None: ...
    def rewrite(self, op: str, *args: _Operand) -> None:
        """Makes it compute its result in another way. It loses `nsw` and its details."""
    def replace(self, value: _Operand) -> None:
        """Removes it, and makes its users use `value`."""
    def remove(self) -> None:
        """Its result must have no users left when the pass ends."""
    def move_before(self, point: Instruction | Block) -> None:
        """Moves it before another, or before the terminator of a block."""
    def split_after(self) -> Block:
        """Moves all that follows it to a new block, to which its own then jumps."""

@final
class Value:
    """The result of an instruction, a parameter of a block, or a constant."""

    @property
    def type(self) -> str: ...
    @property
    def name(self) -> str | None:
        """The variable of the source that it holds."""
    @property
    def instruction(self) -> Instruction | None: ...
    @property
    def block(self) -> Block | None:
        """Where it is defined, unless it is a constant."""
    @property
    def is_constant(self) -> bool: ...
    @property
    def integer(self) -> int | None:
        """The constant that it is, read as signed."""
    @property
    def real(self) -> float | None:
        """The constant `f32` or `f64` that it is."""
    @property
    def symbol(self) -> tuple[str, int] | None:
        """The symbol and the offset whose address it is."""
    @property
    def users(self) -> list[Instruction | Block]:
        """A block stands for its terminator."""
    def range_in(self, block: Block, *, signed: bool = True) -> tuple[int, int] | None:
        """The least and the greatest that an integer of up to 64 bits can be there."""
    def possible_ones(self) -> int:
        """Known bits: a mask of those that are not known to be zero."""
    def demanded_bits(self) -> int:
        """A mask of the bits that matter."""
    def replace_uses(self, new: _Operand) -> None: ...

@final
class Loop:
    """A natural loop. It stays good for as long as its header heads a loop."""

    @property
    def header(self) -> Block: ...
    @property
    def blocks(self) -> list[Block]:
        """With those of inner loops. The header is first."""
    @property
    def instructions(self) -> list[Instruction]:
        """Each comes after those of its operands."""
    @property
    def parent(self) -> Loop | None: ...
    @property
    def depth(self) -> int: ...
    @property
    def is_innermost(self) -> bool: ...
    @property
    def preheader(self) -> Block | None: ...
    @property
    def entries(self) -> list[_Edge]: ...
    @property
    def back_edges(self) -> list[_Edge]: ...
    @property
    def exits(self) -> list[_Edge]: ...
    @property
    def size(self) -> int: ...
    @property
    def can_copy(self) -> bool: ...
    @property
    def must_progress(self) -> bool:
        """Whether it may be assumed to end or to have an effect."""
    @property
    def is_removed(self) -> bool: ...
    def __contains__(self, key: Block, /) -> bool: ...
    def is_invariant(self, value: Value) -> bool: ...
    def is_live_out(self, value: Value) -> bool: ...
    def induction_variables(self) -> list[InductionVariable]: ...
    def trip_count(self) -> TripCount | None: ...
    def evolution(self, value: Value, *, is_address: bool = False) -> Polynomial | None:
        """Scalar evolution: a polynomial that equals an integer, modulo its width."""
    def stride(self, address: Value) -> int | None:
        """How many bytes an address moves in each iteration."""
    def dependences(self) -> list[tuple[Instruction, Instruction, str]] | None:
        """Each source and sink, with `<`, `=` or `>` for each loop; None if they are not known."""
    def add_preheader(self) -> Block:
        """The preheader, which is added if need be."""
    def add_induction_variable(
        self, start: Value, step: _Operand, *, is_address: bool = False
    ) -> tuple[Value, Value]:
        """Adds a counter or a stepping pointer, and gives it with its next value."""
    def close(self) -> list[Block]:
        """Puts it in loop-closed SSA form, and gives its exit blocks."""
    def version(self, condition: Value) -> dict[Block, Block]:
        """Copies it. The copy runs if `condition`, which gets frozen, is zero."""

@final
class Builder:
    """A place at which instructions are added. Each is checked at once."""

    def op(self, op: str, *args: _Operand, type: str | None = None, nsw: bool = False) -> Value:
        """Adds arithmetic, a comparison, `select`, `freeze`, or a conversion to `type`."""
    def resize(self, value: Value, type: str, *, signed: bool) -> Value: ...
    def load(self, type: str, address: Value) -> Value:
        """Adds an aligned load that may overlap any other access."""
    def store(self, type: str, address: Value, value: _Operand) -> None: ...
    def call(
        self,
        callee: str,
        args: Sequence[Value],
        *,
        result: str | None = None,
        fixed: int | None = None,
    ) -> Value | None:
        """Adds a call with scalars. For a variadic callee, `fixed` counts those before `...`."""
    def copy(self, instruction: Instruction, args: Sequence[Value] | None = None) -> Value | None:
        """Adds a copy of any instruction, perhaps with other operands."""
    def expand(
        self, polynomial: Polynomial, type: str, iterations: dict[Loop, Value] = ...
    ) -> Value:
        """Computes a scalar evolution, given the number of the iteration of each of its loops."""
    def count_back_edges(self, loop: Loop) -> Value:
        """Computes the loop's trip count, less one, at a place just before it."""

@final
class InductionVariable:
    """A parameter of a loop's header that moves by a constant step."""

    @property
    def value(self) -> Value: ...
    @property
    def start(self) -> Value: ...
    @property
    def step(self) -> int: ...
    @property
    def next(self) -> Value: ...

@final
class TripCount:
    """A loop goes on while `op` holds between its variable and `bound`."""

    @property
    def variable(self) -> InductionVariable: ...
    @property
    def op(self) -> str: ...
    @property
    def bound(self) -> Value: ...
    @property
    def tests_next(self) -> bool:
        """Whether the test takes the variable's next value."""
    @property
    def is_exact(self) -> bool:
        """Whether the loop has no other exit. If it has, the count is an upper bound."""
    @property
    def back_edges(self) -> int | None:
        """How often it goes round, if that is a number. The header runs once more."""

@final
class Polynomial:
    """The scalar evolution of a value."""

    @property
    def terms(self) -> list[tuple[int, list[_Factor]]]:
        """Each coefficient, with the factors that it multiplies."""
