"""The jars that dgcloud fetches for its own use, pinned by checksum."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Artifact:
    coordinate: str
    """Maven's `group:name:version`."""
    sha256: str


ANDROID_ALL = Artifact(
    "org.robolectric:android-all:15-robolectric-13954326",
    "e17105f6c432357e6bb278a527f8e848d01fc56ccee01be77725bea23d871990",
)
APKSIG = Artifact(
    "com.android.tools.build:apksig:9.1.1",
    "562cd0a88890960d2ece48e116c61f12872222f1dcc306890799382bc019b201",
)
