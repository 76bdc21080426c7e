"""What ran, by the lines before a summary of onnxruntime_perf_test: an echoed command, and the runtime's own log."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from dgcloud.logs.findings import UNNAMED
from dgcloud.logs.importers.tflite_run import scenario_name
from dgcloud.schema.records import Backend
from dgcloud.schema.work import Setting

NEEDLES = ("onnxruntime", "_op_num_threads", "nodes supported by", "[Plugin EP]")
COMMAND = re.compile(r"onnxruntime_perf_test(?:\.exe)?[\"']? (.*)")

_TASKSET = re.compile(r"\btaskset (?:-a )?((?:-a?c |--cpu-list )?[\w,:-]+)")
_SHELL_OPERATOR = re.compile(r"\d?>|[|&;<]")
# Releases that use getopt also take `-x2`. Every long flag has an underscore.
_FLAG = re.compile(r"--?(?P<name>[a-z]+_\w+|[A-Za-z])=?(?P<value>.*)", re.DOTALL)
_MODEL = re.compile(r"[^|]+\.(?:onnx|ort);?", re.IGNORECASE)
_SETTING_NAMES = {
    "o": "optimization_level", "f": "dimensions", "F": "dimensions", "i": "provider_options",
    "plugin_ep_options": "provider_options", "C": "session_config",
}  # fmt: skip
_THREAD_FLAGS = {"x": "num_threads", "y": "inter_op_threads"}
_SAVES_A_MODEL = ("u", "compile_model_path", "opt_data")
_NOT_WORK = ("m", "r", "t", "s", "v", "S", "plugin_ep_libs", "opt_weight_min_size", *_SAVES_A_MODEL)
"""How long it runs, and what it prints or saves. Any other flag, a future one too, is taken to change the work."""

_THREADS = re.compile(r"Setting (intra|inter)_op_num_threads to (\d{1,4})")
_THREAD_NAMES = {"intra": "num_threads", "inter": "inter_op_threads"}
_PLUGIN = re.compile(r"\[Plugin EP\] EP Device \[.*Name: (\w+).* has been added")
_NODES = re.compile(r"nodes in the graph: (\d{1,9}),? number of nodes supported by (\w+): (\d{1,9})")
_PLACED = re.compile(r"placed on \[(\w+)\]")
# A provider that logs an error while it chooses its nodes takes none.
_GAVE_UP = re.compile(
    r"\[[EF]:onnxruntime.* GetCapability\]|SetupBackend failed|All ops will fall ?back to CPU"
    r"|Failed to create \w+ExecutionProvider"
)
_PROVIDERS_FILE = re.compile(r"\b([a-z]+)_execution_provider\.cc")
_NO_TENSORRT = "No graph will run on TensorRT"
_NO_FALL_BACK = "session.disable_cpu_ep_fallback|1"


@dataclass
class Setup:
    model: str = UNNAMED
    requested: str | None = None
    flags: dict[str, str] | None = None
    """The command's, by name. None if the log does not echo it."""
    threads: dict[str, Setting] = field(default_factory=dict)
    nodes: tuple[int, int] | None = None
    """How many the graph has, and how many the provider took."""
    placed_on: list[str] = field(default_factory=list)
    """The providers that the log shows to have nodes."""
    gave_up: bool = False
    cores: str | None = None
    """As `taskset` was given them."""
    follows_another: bool = False
    """The command before this one has no summary."""

    @classmethod
    def of_command(cls, text: str) -> "Setup | None":
        """Returns None for a line that only mentions the tool, such as the `adb push` of it."""
        command = COMMAND.search(text)
        if not command:
            return None
        flags, operands = _parse(command[1])
        model = next(filter(_MODEL.fullmatch, operands), UNNAMED)
        providers = (flags.pop("plugin_eps", "") or flags.get("e") or "cpu").split(";")
        flags.pop("e", None)
        if providers[1:]:
            flags["plugin_eps"] = ";".join(providers)
        requested = _provider_name(providers[0])
        if model == UNNAMED and requested == "cpu":
            return None
        taskset = _TASKSET.search(text, 0, command.start())
        is_variable = requested.startswith(("$", "%"))
        cores = taskset[1].lower() if taskset else None
        return cls(model, None if is_variable else requested, flags, cores=cores)

    def read(self, message: str) -> None:
        if threads := _THREADS.match(message):
            self.threads[_THREAD_NAMES[threads[1]]] = int(threads[2]) or None
        elif plugin := _PLUGIN.search(message):
            self._note_provider(plugin[1])
        elif nodes := _NODES.search(message):
            self._note_provider(nodes[2])
            self.nodes = self.nodes or (int(nodes[1]), int(nodes[3]))
        elif placed := _PLACED.search(message):
            self._note_provider(placed[1])
            self.placed_on.append(_provider_name(placed[1]))
        elif _NO_TENSORRT in message:
            self.placed_on.append("cuda")  # The tool adds it behind TensorRT.
        elif _GAVE_UP.search(message):
            self.gave_up = True
            if file := _PROVIDERS_FILE.search(message):
                self._note_provider(file[1])

    def _note_provider(self, name: str) -> None:
        provider = _provider_name(name)
        if self.requested in (None, "cpu") and provider != "cpu":
            self.requested = provider

    def backend(self) -> Backend | None:
        if self.requested in (None, "cpu"):
            return None
        backend = Backend(requested=self.requested, observed=self._observed() or "unverified")
        if self.nodes:
            backend.total_nodes, backend.delegated_nodes = self.nodes
        return backend

    def _observed(self) -> str | None:
        if self.requested in self.placed_on:
            return self.requested
        if self.placed_on:
            return next((provider for provider in self.placed_on if provider != "cpu"), "cpu")
        if self.nodes:
            return self.requested if self.nodes[1] else "cpu"
        if self.gave_up:
            return "cpu"
        forbids_fall_back = _NO_FALL_BACK in (self.flags or {}).get("C", "")
        return self.requested if forbids_fall_back else None

    def ran_on(self) -> str | None:
        if self.requested in (None, "cpu"):
            return self.requested
        return self._observed() or self.requested

    def scenario(self) -> str | None:
        provider, threads = self.ran_on(), self.threads.get("num_threads")
        return provider and scenario_name(provider, threads=threads if isinstance(threads, int) else None, fp16=None)

    def settings(self) -> dict[str, Setting]:
        settings: dict[str, Setting] = {"ran_as": "shell", "num_threads": None}
        if self.flags is None:
            return settings | self.threads
        named: dict[str, list[str]] = {name: [] for name in _SETTING_NAMES.values()}
        others = []
        for flag, value in self.flags.items():
            if flag in _SETTING_NAMES:
                named[_SETTING_NAMES[flag]].append(value)
            elif flag in _THREAD_FLAGS and (_THREAD_FLAGS[flag] in self.threads or value == "0"):
                continue
            elif flag == "p":  # Profiling takes time, wherever its file goes.
                others.append("-p")
            elif flag not in _NOT_WORK:
                others.append(f"-{flag} {value}".strip())
        if self.flags.get("x", "0") != "0":
            del settings["num_threads"]  # Not the default, even if the line that says so was filtered out.
        settings |= {name: " ".join(values) or None for name, values in named.items()}
        settings["other_flags"] = " ".join(sorted(others)) or None
        settings["taskset"] = self.cores
        if self.ran_on() != self.requested:
            del settings["provider_options"]
        return settings | self.threads


def _provider_name(name: str) -> str:
    """Returns the name that `-e` has for a provider, such as `qnn` for `QNNExecutionProvider`."""
    return name.strip().lower().removesuffix("executionprovider")


def _parse(arguments: str) -> tuple[dict[str, str], list[str]]:
    """Returns the flags and the operands. The values of a repeated flag are joined."""
    values: dict[str, list[str]] = defaultdict(list)
    operands = []
    awaiting = None
    for word in _words(arguments):
        if _SHELL_OPERATOR.match(word) and awaiting not in _SETTING_NAMES:
            break
        if flag := _FLAG.fullmatch(word):
            values[flag["name"]] += [flag["value"]] if flag["value"] else []
            awaiting = None if flag["value"] else flag["name"]
        elif awaiting in _SAVES_A_MODEL or (awaiting and not _MODEL.fullmatch(word)):
            values[awaiting].append(word)
            awaiting = None
        else:
            operands.append(word.rstrip(";"))
            awaiting = None
    return {name: " ".join(each) for name, each in values.items()}, operands


def _words(arguments: str) -> Iterator[str]:
    """Splits as a shell does, but keeps the backslashes of a Windows path."""
    unnested = arguments.replace('\\"', '"').replace("'\\''", "'")
    lexer = shlex.shlex(unnested, posix=True)
    lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""
    try:
        yield from lexer
    except ValueError:  # The quote that closes `adb shell "...`.
        yield from lexer.token.split()[:1]
