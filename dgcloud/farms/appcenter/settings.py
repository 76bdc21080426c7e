from pydantic import Field

from dgcloud.schema.base import Section


class AppCenterSettings(Section):
    app: str | None = Field(None, pattern=r"^[^/\s]+/[^/\s]+$")
    """`OWNER/APP`, as in the portal's address. This farm needs it."""
    test_series: str | None = None
    """The series to file tests under. dgcloud creates it if need be."""
    locale: str = "en_US"
    """The devices' locale."""
