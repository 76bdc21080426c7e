"""The process of one launch: `python -m dgcloud.host.launch FOLDER [MODULE...]`.

The clock covers the runtimes' imports and start-up, the loads and the first results. It stops while Python starts,
and while dgcloud imports itself and reads the inputs. The MODULEs must be imported before numpy, so dgcloud's own
imports come late.
"""

import gc
import importlib
import os
import pickle
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dgcloud.host.measure.runner import Runner
    from dgcloud.schema.bundle import BlobStore
    from dgcloud.schema.plan import Side


class _Clock:
    def __init__(self) -> None:
        self.spent_ns = 0

    @contextmanager
    def running(self) -> Iterator[None]:
        start_ns = time.perf_counter_ns()
        yield
        self.spent_ns += time.perf_counter_ns() - start_ns


def main(folder: Path, first_modules: Sequence[str]) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    gc.disable()  # A collection would cost as much as dgcloud's own objects do.
    clock = _Clock()
    with clock.running():
        for module in first_modules:
            importlib.import_module(module)

    from dgcloud.host.errors import ModelError
    from dgcloud.host.process import watchdog

    watchdog.report_to(folder / "beats")
    answer: int | str
    try:
        _launch(*pickle.loads((folder / "order").read_bytes()), folder=folder, clock=clock)
        answer = clock.spent_ns
    except ModelError as error:
        answer = error.cause
    (folder / "answer").write_bytes(pickle.dumps(answer))
    os._exit(0)


def _end_with_parent() -> None:
    """The pipe closes however the parent dies, and an orphan must not go on loading the computer."""
    os.read(0, 1)
    os._exit(1)


def _launch(sides: "Sequence[Side]", blobs: "BlobStore", cache: Path | None, *, folder: Path, clock: _Clock) -> None:
    runners = [_started(side, blobs, folder, clock) for side in sides]
    with ExitStack() as stack:  # A runtime may finish writing its cache only when it lets go of the model.
        loads = []
        for place, runner in enumerate(runners):
            own_cache = cache and cache / str(place)
            if own_cache:
                own_cache.mkdir(exist_ok=True)
                runner.engine.prepare_launch_cache()
            loads.append(stack.enter_context(runner.load(launch_cache=own_cache)))
        for runner, loaded in zip(runners, loads, strict=True):
            clock.spent_ns += loaded.load_ns
            if runner.workload.generation:
                loaded.time_next()
                clock.spent_ns += loaded.passes[0].first_token_ns
            else:
                feeds = runner.walk()[0].feeds
                with clock.running():
                    loaded.outputs(feeds)


def _started(side: "Side", blobs: "BlobStore", scratch: Path, clock: _Clock) -> "Runner":
    from dgcloud.host.engines import engine_class
    from dgcloud.host.measure.generating import GeneratingRunner
    from dgcloud.host.measure.runner import Runner
    from dgcloud.host.measure.timing import Timer
    from dgcloud.runtimes import RUNTIMES

    binding = RUNTIMES[side.runtime].binding
    with clock.running():
        if binding:
            importlib.import_module(binding)
        else:
            engine_class(side.runtime)
    kind = engine_class(side.runtime)
    kind.primes = False
    with clock.running():
        engine = kind(side.scenario)
        if side.workload.host_build:
            engine.use_build(side.workload.host_build)
    workload = side.workload.model_copy(update={"host_build": None})
    return (GeneratingRunner if workload.generation else Runner)(engine, workload, blobs, scratch, Timer())


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
