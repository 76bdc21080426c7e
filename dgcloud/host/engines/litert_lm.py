"""LiteRT-LM, for .litertlm bundles.

It is driven through a conversation, as on a phone, where nothing else can limit the tokens and set the threads.
"""

from collections.abc import Callable, Sequence
from importlib import metadata
from typing import Any

import litert_lm

from dgcloud.host.engines.generator import Generator
from dgcloud.host.engines.port import Engine, Feed, LoadRequest, Model, Output
from dgcloud.host.engines.text_generator import Stream, TextGenerator
from dgcloud.host.errors import ModelError
from dgcloud.host.process import watchdog
from dgcloud.host.signature import Signature
from dgcloud.schema.frames import NS_PER_SEC
from dgcloud.schema.generation import Generation
from dgcloud.schema.plan import Scenario

_NO_CACHE = ":nocache"
"""By default it writes its packed weights beside the model, and every later load would read them."""
_BARE_TEXT = (
    "{% for message in messages %}{% if message.content is string %}{{ message.content }}"
    "{% else %}{% for part in message.content %}{{ part.text }}{% endfor %}{% endif %}{% endfor %}"
)
"""In place of the model's chat template, which would add tokens."""


class LiteRtLm(Engine):
    title = "LiteRT-LM"
    version = metadata.version("litert-lm-api")
    reads_suffix = True

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        litert_lm.set_min_log_severity(litert_lm.LogSeverity.ERROR)

    def load(self, source: LoadRequest) -> Model:
        backend = litert_lm.Backend.CPU(thread_count=self.scenario.num_threads)
        cache = str(source.launch_cache or _NO_CACHE)
        # `enable_benchmark` only has it count the tokens, and time the prefill.
        return _Bundle(litert_lm.Engine(str(source.path), backend, cache_dir=cache, enable_benchmark=True))

    def complaint(self, error: Exception) -> str:
        return super().complaint(error).partition("=== Source Location Trace")[0]


class _Bundle(Model):
    def __init__(self, engine: Any) -> None:
        self._engine = engine

    def signature(self) -> Signature:
        return Signature([], [], [], None, LiteRtLm.version)

    def bind(self, feeds: Sequence[Feed]) -> Callable[[], Any]:
        raise ModelError("LiteRT-LM runs only whole generations.")

    def read(self, result: Any) -> list[Output]:
        return []

    def generator(self, generation: Generation, now_ns: Callable[[], int]) -> Generator:
        return _Conversations(self._engine, generation, now_ns)


class _Conversations(TextGenerator):
    def __init__(self, engine: Any, generation: Generation, now_ns: Callable[[], int]) -> None:
        super().__init__(generation)
        self._engine, self._now_ns = engine, now_ns

    def stream(self, prompt: str, most_tokens: int, suppressed: Sequence[int] = ()) -> Stream:
        greedy = litert_lm.SamplerConfig(top_k=1, top_p=1.0, temperature=1.0)
        suppressing = litert_lm.SuppressTokensConfig(suppressed) if suppressed else None
        pieces, arrivals_ns = [], []
        watchdog.beat()
        with self._engine.create_conversation(
            sampler_config=greedy, chat_template=_BARE_TEXT, max_output_tokens=most_tokens, automatic_tool_calling=False
        ) as conversation:
            start_ns = self._now_ns()
            for message in conversation.send_message_async(prompt, suppress_tokens_config=suppressing):
                arrivals_ns.append(self._now_ns() - start_ns)
                pieces.append(str(message) + "".join(message.channels.values()))
                watchdog.beat()
            end_ns = self._now_ns() - start_ns
            counted = conversation.get_benchmark_info()
        prompt_tokens, rate = counted.last_prefill_token_count, counted.last_prefill_tokens_per_second
        prefill_ns = round(prompt_tokens * NS_PER_SEC / rate) if rate else 0
        return Stream(pieces, arrivals_ns, end_ns, prompt_tokens, counted.last_decode_token_count, prefill_ns)
