from pydantic import Field

from dgcloud.schema.base import Section


class AwsSettings(Section):
    project: str = Field("dgcloud", min_length=1, max_length=1011)
    """The name or the ARN of a Device Farm project."""
    unmetered: bool = False
    """Use the device slots that the account has bought, instead of paying by the minute."""
    parallel_devices: int = Field(5, ge=1, le=250)
    """How many devices the account may use at once: its quota, or its slots."""
