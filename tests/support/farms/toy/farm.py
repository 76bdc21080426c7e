from dgcloud.farms.catalogue import pick
from dgcloud.farms.port import Traits
from dgcloud.schema.devices import Device
from dgcloud.vault import farm_secret
from tests.support.farms.toy.settings import ToySettings


class ToyFarm:
    traits = Traits(poll_secs=1)

    def __init__(self, context):
        self._environ = context.environ
        self._settings = context.settings.table("toy-box", ToySettings)

    def catalogue(self):
        owner = farm_secret("toy-box", "TOY_TOKEN", self._environ)
        return [Device(id=f"{self._settings.colour}-phone", name=f"The phone of {owner}")]

    def resolve(self, device_set):
        return pick(device_set, self.catalogue())

    def close(self):
        pass
