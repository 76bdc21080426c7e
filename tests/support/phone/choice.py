"""Chooses the phone for a test that needs nothing of Android's framework."""

import os
import warnings

from tests.support.phone.art import vm
from tests.support.phone.art.phone import ArtPhone
from tests.support.phone.robolectric import RealPhone


def has_art():
    """Warns where it has not. DGCLOUD_TEST_VM=robolectric does without it."""
    if os.environ.get("DGCLOUD_TEST_VM") == "robolectric":
        return False
    if vm.absence():
        warnings.warn(f"Robolectric takes the place of ART. {vm.absence()}", stacklevel=1)
    return not vm.absence()


def art_or_robolectric(*, heap_mb=vm.LARGE_HEAP_MB, checks_jni=True, **options):
    """Robolectric is slower to start, and has no phone's limit on its heap."""
    return ArtPhone(heap_mb=heap_mb, checks_jni=checks_jni, **options) if has_art() else RealPhone(**options)
