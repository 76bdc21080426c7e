"""What `init` learns of a model by opening it."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from dgcloud.errors import UsageError
from dgcloud.host.engines import install_hint, is_installed
from dgcloud.host.errors import MissingMethod, ModelError
from dgcloud.host.process.probe import Probe
from dgcloud.host.signature import Signature
from dgcloud.progress import Progress
from dgcloud.runtimes import RUNTIMES
from dgcloud.suite.config.paths import shown
from dgcloud.suite.data import shapes
from dgcloud.suite.models import model_files
from dgcloud.suite.models.formats import detect
from dgcloud.suite.models.graphs.graph import Graph


@dataclass(frozen=True)
class ModelReader:
    probe: Probe
    progress: Progress

    def signature(self, file: Path, *, may_be_absent: bool = False) -> Signature | None:
        """Reads a model's inputs and outputs.

        None, with a warning, for a model that may be sound but cannot be opened here.
        """
        if may_be_absent and not file.exists():
            self.progress.warning(f"{shown(file)} does not exist; put it there, or correct its `file`.")
            return None
        file_format = detect(file)
        model_files.companions(file, file_format, shown(file))
        runtime = file_format.readers[0]
        if RUNTIMES[runtime].needs_builds:  # No configuration names them yet.
            return Signature(inputs=[], outputs=[], methods=[], method=None, runtime_version="")
        if not is_installed(runtime):
            self.progress.warning(f"The inputs of {shown(file)} need {runtime} to be read. {install_hint(runtime)}")
            return None
        try:
            return self.probe.describe(runtime, file, None)
        except ModelError as error:
            # `forward` may be what is missing, and the user can name another method in the file.
            if not (error.host_only or error.unknown_operator or isinstance(error, MissingMethod)):
                raise UsageError(f"{shown(file)}: {error.cause}", error.remedy) from error
            self.progress.warning(f"{shown(file)}: {error.cause} {error.remedy}")
            return None

    def defaults_to_xnnpack(self, file: Path, signature: Signature | None) -> bool:
        """Whether to run the model on XNNPACK by default.

        TFLite does, in an app. But a scenario that asks for it fails the gate where it takes no node.
        """
        runtime = detect(file).readers[0]
        if not RUNTIMES[runtime].has_optional_xnnpack:
            return False
        if signature is None or signature.cpu_failure:
            return True
        examples = shapes.examples([spec.shape or [] for spec in signature.inputs])
        inputs = [replace(spec, shape=[*shape]) for spec, shape in zip(signature.inputs, examples, strict=True)]
        return self.probe.xnnpack_takes(runtime, file, inputs)

    def graph(self, file: Path, method: str | None = None) -> Graph | None:
        file_format = detect(file)
        return file_format.graph(file, model_files.companions(file, file_format, shown(file)), method)

    def context(self, decoder: Path) -> int | None:
        """Returns how many positions a decoder has, if it tells."""
        file_format = detect(decoder)
        describe = partial(self.probe.describe, file_format.readers[0], decoder)
        try:
            return file_format.decoder_facts(decoder, None, describe, partial(self.graph, decoder)).context
        except UsageError:  # Trying it will say what is wrong.
            return None
