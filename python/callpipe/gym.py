"""A Gymnasium environment in which to learn an order of passes."""

from collections.abc import Sequence
from typing import Any, Literal

import gymnasium
import numpy
from numpy.typing import NDArray

from callpipe import FEATURES, Error, Module, Outcome, compile
from callpipe._module import Files
from callpipe._passes import PassFunction, name_of

Observation = NDArray[numpy.int64]
Goal = Literal["instructions", "cycles", "size"]

_FIGURES = {"instructions": "instructions", "cycles": "cycles", "size": "text_bytes"}


class PassOrderEnv(gymnasium.Env[Observation, numpy.int64]):
    """An action runs one pass. The observation is `FEATURES`, and the reward the fall in the goal.

    Each episode starts from one of `programs`: a module, or files to compile as far as `ssa`. With
    `reward="step"` the program is run after each change, and with `"end"` only after the last step.
    A run that shows anything other than the first did raises an error. `execute` holds further
    keywords of `Module.execute`.
    """

    def __init__(
        self,
        programs: Sequence[Module | Files],
        *,
        goal: Goal = "instructions",
        passes: Sequence[str | PassFunction] | None = None,
        steps: int = 50,
        reward: Literal["step", "end"] = "step",
        execute: dict[str, Any] | None = None,
    ) -> None:
        if goal not in _FIGURES:
            raise Error(f"the goal must be one of {', '.join(_FIGURES)}")
        if reward not in ("step", "end"):
            raise Error("`reward` must be `step` or `end`")
        if isinstance(programs, str) or not programs or steps < 1:
            raise Error("an environment needs a list of programs, and at least one step")
        self.programs = [
            it.copy() if isinstance(it, Module) else compile(it, until="ssa") for it in programs
        ]
        if passes is None:
            passes = [name for name in self.programs[0].passes if name != "ssa"]
        self.passes = list(passes)
        self.module = self.programs[0].copy()
        self.history: list[str] = []
        self.action_space = gymnasium.spaces.Discrete(len(self.passes))
        shape, most = (len(FEATURES),), numpy.iinfo(numpy.int32).max
        self.observation_space = gymnasium.spaces.Box(0, most, shape, numpy.int64)
        self._goal, self._steps, self._reward = goal, steps, reward
        self._execute: dict[str, Any] = {"timing": "five-stage"} if goal == "cycles" else {}
        self._execute |= execute or {}
        self._first_runs: dict[int, Outcome] = {}
        self._program: int | None = None
        self._cost, self._is_measured = 0, True

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Starts on a random program, or on the one whose index is `options["program"]`."""
        super().reset(seed=seed)
        program = int((options or {}).get("program", self.np_random.integers(len(self.programs))))
        self.module, self.history = self.programs[program].copy(), []
        if program not in self._first_runs:
            first = self.module.execute(**self._execute)
            if first.problem:
                raise Error(f"program {program} does not run to its end: {first.problem}")
            self._first_runs[program] = first
        self._cost, self._is_measured = self._cost_of(self._first_runs[program]), True
        self._program = program
        return self._observe(), {"program": program, self._goal: self._cost}

    def step(
        self, action: numpy.int64 | int
    ) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if self._program is None:
            raise gymnasium.error.ResetNeeded("call `reset` to start an episode")
        if not 0 <= action < len(self.passes):
            raise Error(f"there is no action {action}")
        body = self.passes[int(action)]
        changed = self.module.run(body)
        self.history.append(body if isinstance(body, str) else name_of(body))
        self._is_measured &= not changed
        is_last, before = len(self.history) >= self._steps, self._cost
        if not self._is_measured and (is_last or self._reward == "step"):
            self._measure(self._first_runs[self._program])
        info = {"changed": changed} | ({self._goal: self._cost} if self._is_measured else {})
        if is_last:
            self._program = None
        return self._observe(), float(before - self._cost), False, is_last, info

    def _measure(self, first: Outcome) -> None:
        now = self.module.execute(**self._execute)
        for aspect in ["problem", "exit_code", "output", "error_output"]:
            if getattr(now, aspect) != getattr(first, aspect):
                raise Error(f"the program's `{aspect}` has changed, after {self.history}")
        self._cost, self._is_measured = self._cost_of(now), True

    def _cost_of(self, outcome: Outcome) -> int:
        cost: int | None = getattr(outcome, _FIGURES[self._goal])
        if cost is None:
            raise Error(f"this pipeline does not count {self._goal}")
        return cost

    def _observe(self) -> Observation:
        return numpy.fromiter(self.module.features().values(), numpy.int64, len(FEATURES))


gymnasium.register("callpipe/PassOrder-v0", entry_point="callpipe.gym:PassOrderEnv")
