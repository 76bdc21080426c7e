"""Test Lab's models, as one device for each version of Android that a model offers."""

from dgcloud.farms.google.api import describe
from dgcloud.farms.http.replies import Json
from dgcloud.schema.devices import Device


def devices_in(catalogue: Json) -> list[Device]:
    versions = {version["id"].text: version for version in catalogue["versions"]}
    return [
        _device(model, version.text, versions.get(version.text, Json()))
        for model in catalogue["models"]
        for version in model["supportedVersionIds"]
        if model["id"].text and version.text
    ]


def _device(model: Json, version_id: str, version: Json) -> Device:
    # A tag or an ABI holds for every version, unless it names some: `deprecated=27`, `27:x86`.
    tags = {
        name
        for name, _, only in (tag.text.partition("=") for tag in (*model["tags"], *version["tags"]))
        if not only or version_id in only.split(",")
    }
    abis = [
        abi for only, _, abi in (abi.text.rpartition(":") for abi in model["supportedAbis"]) if only in ("", version_id)
    ]
    capacities = {info["versionId"].text: info["deviceCapacity"].text for info in model["perVersionInfo"]}
    sdk = version["apiLevel"].number or Json(version_id).number
    device = Device(
        id=f"{model['id'].text}:{version_id}",
        name=model["name"].prose or model["id"].prose,
        sdk=int(sdk) if sdk else None,
        abis=abis,
        virtual=model["form"].text in ("VIRTUAL", "EMULATOR"),
    )
    return describe(
        device,
        capacity=capacities.get(version_id, ""),
        deprecated="deprecated" in tags,
        preview=bool(tags & {"preview", "beta"}),
        denied=model["accessDeniedReasons"],
    )
