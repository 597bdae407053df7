"""LLM backends: a server with OpenAI's API, or a model in this process."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from sievework.config.prompts import Llm
from sievework.errors import SieveworkError, UsageError
from sievework.pipelines.inference.models import (
    MODEL_NAME_ADVICE,
    load_pretrained,
    translate_load_errors,
)
from sievework.store.file_stamps import cache_by_files

_API_KEY_VARIABLE = "SIEVEWORK_LLM_KEY"
Chat = list[dict[str, str]]
_INVALID_REQUEST_STATUSES = (400, 413, 422)  # the request itself is invalid, for example too long
# A lower bound on tokens: one for each word, and one for every two Chinese characters.
_TOKEN_PATTERN = re.compile(r"[A-Za-z0-9]+|[^\x00-\x7f]{2}")


class ServerBackend:
    def __init__(self, settings: Llm) -> None:
        import requests
        from urllib3.util import Retry

        self._settings, self._session = settings, requests.Session()
        self._session.trust_env = False  # never send records through an implicit proxy
        retry_policy = Retry(
            settings.retries,
            allowed_methods=None,
            status_forcelist=(408, 429, 500, 502, 503, 504),
            backoff_factor=0.5,
            backoff_max=30,
            retry_after_max=60,
            raise_on_status=False,
        )
        adapter = requests.adapters.HTTPAdapter(
            max_retries=retry_policy, pool_maxsize=settings.concurrency
        )
        self._session.mount("http://", adapter)
        self._session.mount("https://", adapter)
        if api_key := os.environ.get(_API_KEY_VARIABLE):
            self._session.headers["Authorization"] = f"Bearer {api_key}"

    def generate_responses(
        self, chats: Sequence[Chat], schema: Mapping[str, Any]
    ) -> Iterator[str | None]:
        """Yield the response to each of `chats` in order, from concurrent requests."""
        pool = ThreadPoolExecutor(self._settings.concurrency)
        try:
            yield from pool.map(lambda chat: self._request_response(chat, schema), chats)
        finally:
            pool.shutdown(cancel_futures=True)

    def _request_response(self, chat: Chat, schema: Mapping[str, Any]) -> str | None:
        """Return the completion of `chat`, None if the server rejects it, or "" on truncation.

        Error messages omit the response body, which may contain the record's text.
        """
        import requests

        settings = self._settings
        url = f"{str(settings.server).rstrip('/')}/chat/completions"
        request_body = {
            "model": settings.model,
            "messages": chat,
            "temperature": 0,
            "max_tokens": settings.max_tokens,
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "answer", "schema": schema},
            },
        }
        error_hint = "Nothing was committed, and the answers so far are cached."
        try:
            response = self._session.post(
                url, json=request_body, timeout=settings.timeout, allow_redirects=False
            )
        except requests.RequestException as error:
            cause = "timed out" if _is_timeout(error) else "cannot be reached"
            raise SieveworkError(f"{url} {cause}. {error_hint}") from None
        if (status_code := response.status_code) in _INVALID_REQUEST_STATUSES:
            return None
        if status_code in (401, 403, 404) or 300 <= status_code < 400:
            raise UsageError(
                f"{url} answered {status_code}. Check the URL, the model and {_API_KEY_VARIABLE}."
            )
        if status_code != 200:
            raise SieveworkError(f"{url} kept answering {status_code}. {error_hint}")
        try:
            response_body = response.json()
            content = response_body["choices"][0]["message"]["content"]
            return "" if _is_truncated(response_body, chat[-1]["content"]) else str(content or "")
        except ValueError, LookupError, TypeError, AttributeError:
            raise UsageError(f"{url} does not answer as OpenAI's chat API does.") from None


def _is_timeout(error: BaseException) -> bool:
    """Return whether a socket timeout caused `error`, which requests may wrap in any type."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, TimeoutError):
        cause = cause.__cause__ or cause.__context__
    return cause is not None


def _is_truncated(response_body: Mapping[str, Any], prompt: str) -> bool:
    """Return whether the server truncated `prompt` or the completion in `response_body`.

    Ollama truncates a prompt that exceeds its context with status 200. Only `usage` shows it.
    """
    prompt_tokens = (response_body.get("usage") or {}).get("prompt_tokens")
    if prompt_tokens and prompt_tokens < 0.8 * len(_TOKEN_PATTERN.findall(prompt)):
        return True
    return response_body["choices"][0].get("finish_reason") in ("length", "content_filter")


class LocalBackend:
    def __init__(self, settings: Llm) -> None:
        self._settings, name = settings, settings.model
        with translate_load_errors(name, MODEL_NAME_ADVICE):
            import torch

            has_gpu = torch.cuda.is_available()
            dtype = "auto" if has_gpu else "float32"
            self._tokenizer, model = load_pretrained(name, "CausalLM", dtype=dtype)
        if not self._tokenizer.chat_template:
            raise UsageError(f"The model {name} has no chat template. Name an instruction model.")
        self._model = model.to("cuda" if has_gpu else "cpu")

    def generate_responses(self, chats: Sequence[Chat], schema: Mapping[str, Any]) -> Iterator[str]:
        """Yield the response to each of `chats`, or "" if its prompt exceeds the context."""
        # Prefill the start of the JSON object, which a small model may otherwise omit.
        json_prefix = f'{{"{next(iter(schema["properties"]))}":'
        for chat in chats:
            prompt = self._tokenizer.apply_chat_template(
                chat, tokenize=False, add_generation_prompt=True
            )
            inputs = self._tokenizer(
                prompt + json_prefix, add_special_tokens=False, return_tensors="pt"
            )
            prompt_length = inputs["input_ids"].shape[1]
            context_tokens = getattr(self._model.config, "max_position_embeddings", 1 << 20)
            available_tokens = context_tokens - prompt_length
            if available_tokens <= 0:
                yield ""
                continue
            tokens = self._model.generate(
                **inputs.to(self._model.device),
                do_sample=False,
                max_new_tokens=min(available_tokens, self._settings.max_tokens),
                max_time=self._settings.timeout,
            )
            yield json_prefix + self._tokenizer.decode(
                tokens[0, prompt_length:], skip_special_tokens=True
            )


@cache_by_files(lambda settings: [] if settings.server else [settings.model])
def load_backend(settings: Llm) -> ServerBackend | LocalBackend:
    return ServerBackend(settings) if settings.server else LocalBackend(settings)
