"""Test Lab's models, as one device for each version of Android that a model offers."""

from dgcloud.farms.catalogue import form_named
from dgcloud.farms.google.api import describe
from dgcloud.farms.http.replies import Json
from dgcloud.schema.devices import Device


def devices_in(catalogue: Json) -> list[Device]:
    versions = {version["id"].text: version for version in catalogue["versions"]}
    devices = []
    for model in catalogue["models"]:
        for version_id in model["supportedVersionIds"]:
            if model["id"].text and version_id.text:
                devices.append(_device(model, version_id.text, versions.get(version_id.text, Json())))
    return devices


def _tags(model: Json, version_id: str, version: Json) -> set[str]:
    """Lists a version's tags. A tag holds for every version, unless it names some, as in `deprecated=27,28`."""
    tags = set()
    for tag in (*model["tags"], *version["tags"]):
        name, _, only_for = tag.text.partition("=")
        if not only_for or version_id in only_for.split(","):
            tags.add(name)
    return tags


def _abis(model: Json, version_id: str) -> list[str]:
    """Lists a version's ABIs. An ABI holds for every version, unless it names one, as in `27:x86`."""
    abis = []
    for entry in model["supportedAbis"]:
        only_for, _, abi = entry.text.rpartition(":")
        if only_for in ("", version_id):
            abis.append(abi)
    return abis


def _device(model: Json, version_id: str, version: Json) -> Device:
    tags = _tags(model, version_id, version)
    capacities = {info["versionId"].text: info["deviceCapacity"].text for info in model["perVersionInfo"]}
    sdk = version["apiLevel"].number or Json(version_id).number
    warnings = []
    if "reduced_stability" in tags:
        warnings.append("Google reports reduced stability for it, so jobs may fail more often.")
    device = Device(
        id=f"{model['id'].text}:{version_id}",
        name=model["name"].prose or model["id"].prose,
        sdk=int(sdk) if sdk else None,
        abis=_abis(model, version_id),
        virtual=model["form"].text in ("VIRTUAL", "EMULATOR"),
        maker=model["manufacturer"].prose or model["brand"].prose or None,
        model_code=model["codename"].prose or model["id"].prose,
        form=form_named(model["formFactor"].prose),
        warnings=warnings,
    )
    return describe(
        device,
        capacity=capacities.get(version_id, ""),
        deprecated="deprecated" in tags,
        preview=bool(tags & {"preview", "beta"}),
        denied=model["accessDeniedReasons"],
    )
