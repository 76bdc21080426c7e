"""Builds ART in the test cache, on every core, or says why the tests will do without."""

import tests.conftest  # noqa: F401 - It chooses the test cache.
from tests.support.phone.art import vm

if vm.absence():
    print(f"WARNING: the tests will use Robolectric in place of ART, and skip ART's verifier.\n{vm.absence()}")
else:
    vm.build()
