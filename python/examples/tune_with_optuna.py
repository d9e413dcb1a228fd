"""Tunes `full` with Optuna, and measures the candidates on a Dask cluster.

Optuna runs here and chooses; the workers only compile and count. Every third program is held out
from the search, and the change on those is the one to believe.
"""

import argparse
import statistics

import optuna
from distributed import Client, LocalCluster

import callpipe

OPTIONAL = ["specialise", "unswitch", "partial-unroll", "reassociate", "sink", "if-convert"]
DEFAULTS = dict.fromkeys(OPTIONAL, True) | {"second-gvn": False, "own-threshold": False}

# A fixed size, so that a seed gives the same search on any cluster.
BATCH = 4


def candidate(trial: optuna.trial.BaseTrial) -> callpipe.Pipeline:
    def chooses(name: str) -> bool:
        return bool(trial.suggest_categorical(name, [True, False]))

    pipeline = callpipe.Pipeline("full")
    if chooses("own-threshold"):
        pipeline = pipeline.set(
            "inline", threshold=trial.suggest_int("threshold", 5, 500, log=True)
        )
    if chooses("second-gvn"):
        pipeline = pipeline.insert_before("select", "gvn", "cleanup")
    for name in OPTIONAL:
        if not chooses(name):
            pipeline = pipeline.remove(name)
    return pipeline


def run(files: list[str], pipeline: callpipe.Pipeline) -> callpipe.Outcome:
    return callpipe.compile(files, pipeline=pipeline).execute()


def ratio(outcomes: list[callpipe.Outcome], baseline: list[callpipe.Outcome]) -> float:
    """The geometric mean of the instructions over the baseline's. A wrong result has none."""
    ratios = []
    for new, old in zip(outcomes, baseline, strict=True):
        if new.problem or (new.output, new.exit_code) != (old.output, old.exit_code):
            raise callpipe.Error("a candidate has changed what a program does")
        assert new.instructions and old.instructions
        ratios.append(new.instructions / old.instructions)
    return statistics.geometric_mean(ratios)


def tune(client: Client, programs: list[list[str]], trials: int, output: str) -> None:
    held_out = programs[2::3]
    training = [files for files in programs if files not in held_out]
    full = callpipe.Pipeline("full")
    baseline = client.gather(client.map(run, training, pipeline=full, pure=False))

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.enqueue_trial(DEFAULTS)
    for done in range(0, trials, BATCH):
        batch = [study.ask() for _ in range(min(BATCH, trials - done))]
        runs = [client.map(run, training, pipeline=candidate(it), pure=False) for it in batch]
        for trial, outcomes in zip(batch, client.gather(runs), strict=True):
            study.tell(trial, ratio(outcomes, baseline))

    best = candidate(optuna.trial.FixedTrial(study.best_params))
    after, before = client.gather(
        [client.map(run, held_out, pipeline=it, pure=False) for it in [best, full]]
    )
    print(f"training: {study.best_value - 1:+.2%} instructions on {len(training)} programs")
    print(f"held out: {ratio(after, before) - 1:+.2%} instructions on {len(held_out)} programs")
    best.save(output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", help="of the built-in suite; by default all")
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--scheduler", help="the address of a running Dask scheduler")
    parser.add_argument("-o", "--output", default="tuned.toml")
    options = parser.parse_args()
    suite = callpipe.suite()
    programs = [suite[name] for name in options.programs or suite]
    if len(programs) < 3:
        parser.error("one program in three is held out, so name at least three")
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    cluster = options.scheduler or LocalCluster(
        host="127.0.0.1",
        threads_per_worker=1,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    with Client(cluster) as client:
        tune(client, programs, options.trials, options.output)
    if isinstance(cluster, LocalCluster):
        cluster.close()


if __name__ == "__main__":
    main()
