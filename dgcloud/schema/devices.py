"""A device, as a farm's catalogue describes it."""

from dgcloud.schema.base import Document


class Device(Document):
    id: str
    """What the user writes in a device set, and what results are filed under."""
    name: str
    sdk: int | None = None
    abis: list[str] = []
    """In the device's order of preference; empty where the farm does not say."""
    first_abi_only: bool = False
    """The device may have others than the one in `abis`."""
    virtual: bool = False
    maker: str | None = None
    model_code: str | None = None
    """The maker's code for the model, such as `shiba` or `SM-S921B`."""
    form: str | None = None
    """Such as `phone` or `tablet`."""
    chip: str | None = None
    ram_bytes: int | None = None
    usd_per_hour: float | None = None
    warnings: list[str] = []
    """Such as deprecation or low capacity."""
    unavailable: str | None = None
    """Why it cannot be used."""
    ref: str | None = None
    """The farm's own handle, where that differs from `id`."""
