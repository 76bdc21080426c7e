"""Finds the encoder of a decoder that is named only as a file: a baseline, or a side of `compare`."""

import os
from pathlib import Path

from dgcloud.errors import UsageError
from dgcloud.host.engines.marks import marks_in
from dgcloud.suite.addresses.address import is_fetched
from dgcloud.suite.config import confinement
from dgcloud.suite.config.paths import same_file, shown
from dgcloud.suite.config.tables import GenerateTable, ModelTable

# Inputs that only a decoder has.
_DECODER_MARKS = (b"past_key_values", b"encoder_hidden_states")
_SEPARATE = "Give each decoder a folder of its own, with its encoder, or a link to a shared one, under the same name."


def usual_encoder_name(decoder_name: str) -> str:
    """Names a decoder's encoder as exporters do, keeping any ending such as _quantized."""
    return decoder_name.replace("decoder_model_merged", "encoder_model").replace("decoder", "encoder")


def generating_like(known: ModelTable, decoder: Path) -> GenerateTable | None:
    """Returns the `generate` table of `known` for another decoder, with that decoder's own encoder."""
    generate = known.generate
    if generate is None or generate.encoder is None or decoder == known.file:
        return generate
    encoder = _encoder_of(decoder, known.file, generate.encoder)
    confinement.check_reached(encoder, decoder, f"The encoder {shown(encoder)}")
    return generate.model_copy(update={"encoder": encoder})


def _encoder_of(decoder: Path, known_decoder: Path, known_encoder: Path) -> Path:
    """Finds the file that is to `decoder` what `known_encoder` is to `known_decoder`."""
    relative = os.path.relpath(known_encoder, known_decoder.parent)
    if is_fetched(known_decoder) or is_fetched(known_encoder):  # The cache's layout says nothing of another decoder.
        relative = known_encoder.name
    namesake = Path(os.path.normpath(decoder.parent / relative))
    if known_encoder.name == usual_encoder_name(known_decoder.name):
        usual = namesake.with_name(usual_encoder_name(decoder.name))
        if usual.name not in (decoder.name, namesake.name) and usual.is_file():
            return usual
    if not namesake.is_file():
        remedy = f"Put its encoder there. If it shares {shown(known_encoder)}, put a copy or a link there."
        raise UsageError(
            f"{shown(decoder)} has no encoder of its own: {shown(namesake)} does not exist.",
            f"End its address with &{known_encoder.name}=HASH." if is_fetched(decoder) else remedy,
        )
    if not same_file(namesake.parent, known_encoder.parent):
        return namesake
    if others := _other_encoders(decoder, known_encoder):
        names = " or ".join(map(shown, [known_encoder, *others]))
        raise UsageError(f"The encoder of {shown(decoder)} could be {names}.", _SEPARATE)
    return known_encoder


def _other_encoders(decoder: Path, known_encoder: Path) -> list[Path]:
    """Lists the models beside either file that are no decoders."""
    others = []
    for folder in dict.fromkeys([decoder.parent, known_encoder.parent]):
        for file in sorted(folder.iterdir()):
            is_model = file.suffix in (decoder.suffix, known_encoder.suffix) and file.is_file()
            if is_model and not same_file(file, known_encoder) and not marks_in(file, _DECODER_MARKS):
                others.append(file)
    return others
