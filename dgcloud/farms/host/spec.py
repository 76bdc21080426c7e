from dgcloud.farms.spec import FarmSpec

SPEC = FarmSpec(title="this computer", adapter="dgcloud.farms.host.farm:HostFarm")
