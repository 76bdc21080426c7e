"""Power rails as Android shows them to an app: a reading is repeated for a while, and lowered at random."""

import random

from dgcloud.schema.energy import RailReading

IDLE_WATTS = {"[S4M_VDD_CPUCL0]:CPU(LITTLE)": 0.15, "[S2S_VDD_G3D]:GPU": 0.05, "[VSYS_PWR_DISPLAY]:Display": 0.4}


def rail_readings(work_secs, work_joules, *, seed=0, cache_secs=30):
    """Those that the harness takes around its idle minute and the work, all of which the first rail feeds."""
    dice, readings = random.Random(seed), []
    idle_times_secs = [0, *range(cache_secs, cache_secs + 61, cache_secs)]
    earlier_uj = [0] * len(IDLE_WATTS)
    for secs in [*idle_times_secs, idle_times_secs[-1] + work_secs]:
        true_uj = [1e6 * watts * (3600 + secs) for watts in IDLE_WATTS.values()]
        true_uj[0] += 1e6 * work_joules * (secs > idle_times_secs[-1])
        lost_share = 1 - dice.betavariate(50, 1)
        shown_uj = [
            round(now - lost_share * min(1e7, now - before)) for now, before in zip(true_uj, earlier_uj, strict=True)
        ]
        at_ms = round(1000 * (3600 + secs))
        times_ms = [at_ms] * len(IDLE_WATTS)
        readings.append(
            RailReading(read_at_ms=at_ms, names=list(IDLE_WATTS), energies_uj=shown_uj, timestamps_ms=times_ms)
        )
        earlier_uj = true_uj
    return readings
