"""The `[devices.NAME]` tables."""

from dgcloud.farms.settings import DeviceSet
from dgcloud.schema.policy import GateSettings, SetGate


class DeviceSetTable(DeviceSet):
    gate: GateSettings = GateSettings()
    """Overrides `[gate]` on this set, key by key. Where a model's own `gate` has the same key, the stricter holds."""

    def set_gate(self) -> SetGate:
        keys = self.gate.model_dump(include=self.gate.model_fields_set)
        return SetGate(farm=self.farm, devices=self.devices, keys=keys)


def built_in_sets() -> dict[str, DeviceSetTable]:
    return {"host": DeviceSetTable(farm="host"), "adb": DeviceSetTable(farm="adb")}
