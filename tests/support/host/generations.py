"""Prints the last logits of three timed generations on one load, for each model of a bundle.

It is a script, because runtimes load only in child processes.
"""

import json
import sys
from pathlib import Path

from dgcloud.host.engines import engine_class
from dgcloud.host.measure.generating import GeneratingRunner
from dgcloud.host.measure.timing import Timer
from dgcloud.schema.bundle import Bundle


def last_logits(bundle, case):
    engine = engine_class(bundle.plan.runtime)(case.scenario)
    runner = GeneratingRunner(engine, bundle.plan.workload(case), bundle.blobs, bundle.folder, Timer())
    with runner.load() as loaded:
        for _ in range(3):
            loaded.time_next()
            yield loaded.generator._last_logits().tolist()


if __name__ == "__main__":
    opened = Bundle.open(Path(sys.argv[1]))
    print(json.dumps([list(last_logits(opened, case)) for case in opened.plan.cases]))
