import ctypes
import sys

import pytest

from dgcloud.host.measure.memory import MemoryGauge

BLOCK_BYTES, BLOCKS = 64_000, 400


@pytest.mark.skipif(sys.platform != "linux" or not hasattr(ctypes.CDLL(None), "mallinfo2"), reason="needs glibc 2.33")
def test_growth_is_seen_in_pages_that_were_free_and_still_resident():
    blocks = [b"x" * BLOCK_BYTES for _ in range(2 * BLOCKS)]
    del blocks[::2]  # Those that remain keep the heap from shrinking.
    gauge = MemoryGauge()
    before = gauge.read_use()
    blocks += [b"y" * BLOCK_BYTES for _ in range(BLOCKS)]
    assert gauge.growth_since_bytes(before) > BLOCKS * BLOCK_BYTES / 2
