import subprocess
import sys
from pathlib import Path

import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env

import callpipe
from callpipe.gym import PassOrderEnv

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_gymnasium_accepts_the_environment():
    env = gymnasium.make("callpipe/PassOrder-v0", programs=["a.c"], steps=5)
    check_env(env.unwrapped)
    assert "gvn" in env.unwrapped.passes


@pytest.mark.parametrize("reward", ["step", "end"])
@pytest.mark.parametrize(
    ("goal", "figure"), [("instructions",) * 2, ("cycles",) * 2, ("size", "text_bytes")]
)
def test_the_rewards_add_up_to_the_exact_gain(goal, figure, reward):
    passes = ["cleanup", "rotate-loops", "licm"]
    env = PassOrderEnv(["a.c"], goal=goal, passes=passes, steps=3, reward=reward)
    env.reset(seed=0)
    steps = [env.step(action) for action in range(3)]
    module = callpipe.compile("a.c", until="ssa")
    before = getattr(module.execute(timing="five-stage"), figure)
    for name in passes:
        module.run(name)
    after = getattr(module.execute(timing="five-stage"), figure)
    assert sum(step[1] for step in steps) == before - after != 0
    assert [step[3] for step in steps] == [False, False, True]
    assert steps[-1][0].tolist() == list(module.features().values())


def test_a_wrong_program_earns_nothing():
    def drop_stores(function):
        for inst in function.instructions:
            if inst.op == "store":
                inst.remove()

    env = PassOrderEnv(["a.c"], passes=[drop_stores])
    env.reset()
    with pytest.raises(callpipe.Error, match="`output` has changed, after .*drop-stores"):
        env.step(0)


def test_optuna_tunes_on_a_dask_cluster():
    names = ["bignum", "calendar", "diff"]
    line = [sys.executable, EXAMPLES / "tune_with_optuna.py", "--trials=8", *names]
    said = subprocess.run(line, stdout=subprocess.PIPE, text=True, timeout=300, check=True).stdout
    files = callpipe.suite()["diff"]
    tuned, full = (callpipe.compile(files, pipeline=it).execute() for it in ["tuned.toml", "full"])
    assert f"held out: {tuned.instructions / full.instructions - 1:+.2%} " in said


def test_the_benchmark_runs():
    line = [sys.executable, EXAMPLES / "steps.py", "calendar"]
    said = subprocess.run(line, capture_output=True, text=True, check=True).stdout
    assert said.split()[::2] == ["calendar", "median"]
