from pydantic import Field

from dgcloud.schema.base import Section


class AppCenterSettings(Section):
    app: str | None = Field(None, pattern=r"^[^/\s]+/[^/\s]+$")
    """`owner/app`."""
    test_series: str | None = None
    locale: str = "en_US"
