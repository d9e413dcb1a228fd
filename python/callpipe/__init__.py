"""A C toolchain whose passes you can write, order and measure in Python."""

from callpipe._commands import Comparison, Report, command, compare, prove, verify
from callpipe._module import Graph, Module, Outcome, compile, suite
from callpipe._native import (
    FEATURES,
    VERSION,
    Block,
    Builder,
    Function,
    InductionVariable,
    Instruction,
    Loop,
    Polynomial,
    TripCount,
    Value,
)
from callpipe._pipeline import Pass, Pipeline
from callpipe.errors import CallpipeWarning, Error, PassError, StaleError

__version__ = VERSION

__all__ = [
    "FEATURES",
    "Block",
    "Builder",
    "CallpipeWarning",
    "Comparison",
    "Error",
    "Function",
    "Graph",
    "InductionVariable",
    "Instruction",
    "Loop",
    "Module",
    "Outcome",
    "Pass",
    "PassError",
    "Pipeline",
    "Polynomial",
    "Report",
    "StaleError",
    "TripCount",
    "Value",
    "command",
    "compare",
    "compile",
    "prove",
    "suite",
    "verify",
]
