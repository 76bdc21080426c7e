"""The parts of dgcloud.toml that are built from the registry: the accepted farm names, and the `[farms]` table."""

import pkgutil
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from pydantic import Field, create_model

from dgcloud.farms.registry import FARMS, all_specs
from dgcloud.schema.base import Section

Table = TypeVar("Table", bound=Section)


class _FarmTables(Section):
    model_config = Section.model_config | {"populate_by_name": True, "serialize_by_alias": True}

    def table(self, farm: str, kind: type[Table]) -> Table:
        """Returns `[farms.FARM]`. `kind` is the class that the farm's spec names."""
        table = getattr(self, _field_name(farm))
        assert isinstance(table, kind)
        return table


def _field_name(farm: str) -> str:
    return farm.replace("-", "_")


def _fields() -> dict[str, Any]:
    fields = {}
    for farm, spec in all_specs().items():
        if spec.settings:
            kind = pkgutil.resolve_name(spec.settings)
            fields[_field_name(farm)] = (kind, Field(kind(), alias=farm))
    return fields


if TYPE_CHECKING:  # A type checker cannot follow types that are made at run time.
    FarmName = str
    FarmSettings = _FarmTables
else:
    FarmName = Literal[tuple(FARMS)]
    FarmSettings = create_model("FarmSettings", __base__=_FarmTables, **_fields())


class DeviceSet(Section):
    farm: FarmName
    """Where the devices are."""
    devices: list[str] = []
    """Ids, as `dgcloud devices` lists them. For adb, serial numbers; none means every attached phone."""
    selection: str | None = None
    """An App Center device set (`owner/slug`) or selection id."""
