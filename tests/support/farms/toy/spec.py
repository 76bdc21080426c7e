from dgcloud.farms.spec import FarmSpec, NextStep

SPEC = FarmSpec(
    title="Toy Box",
    adapter="tests.support.farms.toy.farm:ToyFarm",
    settings="tests.support.farms.toy.settings:ToySettings",
    secrets=("TOY_TOKEN",),
    takes_selection=True,
    init_text='devices = ["red-phone"]\n\n[farms.toy-box]\ncolour = "red"\n',
    sign_in_step=NextStep("dgcloud auth login toy-box", "keep your token"),
)
