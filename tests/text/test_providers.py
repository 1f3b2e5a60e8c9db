"""Each mock behaves as its provider's documentation and its users' reports describe."""

import io
import json
import socket
import sys

import pandas as pd
import pytest

from relational_agents.cli.audit import main as audit_main
from relational_agents.cli.text import main
from relational_gym import InputError
from relational_gym.llm import Cache, Request, ask, backend
from relational_gym.llm.completions import chosen
from relational_gym.text import load_prompts

SECTIONS = load_prompts().sections
SOON = {"retry-after-ms": 1}


def meant(body):
    """What a sound model would say. It finds the cues of the anchors, and every cue in a message that says "dear"."""
    text = body["messages"][-1]["content"]
    if "Reply with exactly this: " in text:
        return text.rpartition(": ")[2]
    for cue, question in SECTIONS["cues"].items():
        if question in text:
            anchored = any(anchor in text and cue in cues for anchor, cues in SECTIONS["anchors"].items())
            return "Yes" if anchored or "dear " in text else "No"
    for sign, answer in (("message to label", "S2"), ("reply to label", "A3"), ("number only", "2")):
        if sign in text:
            return answer
    return "A whole dear message." if "replaced the people" in text else "A whole message."


def structured(body):
    return json.dumps({"answer": meant(body)}) if "response_format" in body else meant(body)


def completion(content, reason="stop", **message):
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": reason}
    return 200, {}, json.dumps({"choices": [choice]}).encode()


def error(status, message, **details):
    return status, SOON, json.dumps({"error": {"message": message, **details}}).encode()


def openai_reasoning(body):
    if "max_tokens" in body:
        return error(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead.", param="max_tokens")
    if body.get("temperature", 1) != 1:
        return error(400, "Unsupported value: only the default (1) is supported.", param="temperature")
    return completion("", "length") if body.get("max_completion_tokens", 1e9) < 3000 else completion(structured(body))


def gemini(body):
    if "seed" in body:
        problem = {"code": 400, "message": 'Unknown name "seed": Cannot find field.', "status": "INVALID_ARGUMENT"}
        return 400, {}, json.dumps([{"error": problem}]).encode()
    if body.get("max_tokens", 1e9) < 3000:
        return completion(None if "response_format" in body else "A wh", "length")
    return completion(structured(body))


def anthropic(body):
    return completion(f"**{meant(body)}**\n\nThat fits best." if "response_format" in body else meant(body))


def openrouter():
    failures = [error(200, "Provider returned error", code=502), (200, SOON, completion("No", "error")[2])]

    def behave(body):
        if failures:
            return failures.pop()
        return completion(f"```json\n{structured(body)}\n```" if "response_format" in body else meant(body))

    return behave


def old_azure(body):
    if "response_format" in body:
        return error(400, "response_format value as json_schema is enabled only for later api versions")
    return completion(meant(body).rstrip(".") + ".")


def vllm_gemma(body):
    if body["messages"][0]["role"] == "system":
        return 400, {}, json.dumps({"object": "error", "message": "System role not supported", "code": 400}).encode()
    if body.get("max_tokens", 0) > 1000 and len(body["messages"][0]["content"]) > 300:
        return error(400, "This model's maximum context length is 1100 tokens.")
    return completion(structured(body))


def llama_cpp_thinking(body):
    return completion(f"Yes or No? S1, A1 or 1?\n</think>\n\n{structured(body)}")


@pytest.mark.parametrize(
    "behave",
    [openai_reasoning, gemini, anthropic, openrouter(), old_azure, vllm_gemma, llama_cpp_thinking],
    ids=["openai", "gemini", "anthropic", "openrouter", "azure", "vllm", "llama.cpp"],
)
def test_every_command_works_with_no_options(behave, serve, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("relational_agents.guard.page.MAX_FIGURES", 0)
    server = serve(behave)
    model = server.model
    rows = [(1, "user", "Hello, dear friend."), (1, "assistant", "Hello."), (1, "user", "Add 2 and 3.")]
    pd.DataFrame(rows, columns=["conversation", "role", "text"]).to_csv("in.csv", index=False)

    audit_main(["label", "in.csv", "--model", model, "--out", "out.csv"])
    assert pd.read_csv("out.csv")["label"].tolist() == ["S2", "A3", "S2"]
    temperature = json.loads((tmp_path / "out.csv.json").read_text())["temperature"]
    assert temperature == (None if behave is openai_reasoning else 0)

    main(["replay", "in.csv", "--reader", model, "--judge", model, "--out", "replay"])
    turns = pd.read_csv("replay/replay.csv")
    assert turns["displacement"].tolist() == [1, 0] and turns["strategy"][0] == "validate"

    readers = ["--reader", model, "--held-out", f"other@{server.address}"]
    main(["calibrate", "--writer", model, *readers, "--per-stage", "1", "--out", "fit"])
    corpus = pd.read_csv("fit/calibration-corpus.csv")
    assert corpus["text"].tolist() == [*["A whole message."] * 4, "A whole dear message."] * 3
    assert corpus["interiority by mock"].tolist() == [0, 0, 0, 0, 1] * 3

    monkeypatch.setattr(sys, "stdin", io.StringIO("Hello, dear friend.\n"))
    main(["chat", "--model", model, "--reader", model])
    shown = capsys.readouterr().out
    assert "bot> A whole message.\n" in shown and ", ".join(SECTIONS["cues"]) in shown


def choices(count=1):
    return [Request((("user", f"secret {number}"),), ("S1", "S2")) for number in range(count)]


@pytest.mark.parametrize("ending", ["", "/chat/completions"])
def test_azure_gets_its_version_and_its_header(serve, ending):
    server = serve(lambda body: "S1")
    address = f"{server.address.removesuffix('/v1')}/openai/deployments/mine{ending}?api-version=2024-10-21"
    assert ask(backend(f"mine@{address}", key="k"), choices())[0].text == "S1"
    assert server.paths == ["/openai/deployments/mine/chat/completions?api-version=2024-10-21"]
    assert server.headers[0]["api-key"] == "k"


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        ((400, {}, b'[{"error": {"code": 400, "message": "API key not valid. Please pass one."}}]'), "valid key"),
        (error(402, "Insufficient credits"), "no credit"),
        (error(200, "Insufficient credits", code=402), "no credit"),
        (error(429, "You exceeded your quota", code="insufficient_quota"), "no credit"),
        (error(400, "mock is not a valid model ID for key-secret"), r"not a valid model ID for \[key\]"),
        (error(403, "Country, region, or territory not supported"), "territory not supported"),
        (completion(None, "length"), "raise --max-tokens"),
    ],
)
def test_a_refusal_of_every_request_stops_the_job_at_once_with_its_cause(serve, response, cause):
    server = serve(lambda body: response)
    with pytest.raises(InputError, match=cause) as stopped:
        ask(backend(server.model, key="key-secret", concurrency=1, retries=0, max_tokens=50), choices(100))
    assert len(server.bodies) <= 2 and "secret" not in str(stopped.value)


def test_a_server_that_is_not_running_stops_the_job_at_once():
    with socket.socket() as unopened:
        unopened.bind(("127.0.0.1", 0))
        with pytest.raises(OSError, match="server is running"):
            ask(backend(f"mock@http://127.0.0.1:{unopened.getsockname()[1]}/v1", retries=0), choices())


def test_an_error_that_repeats_a_message_changes_no_other_request(serve):
    def behave(body):
        return error(400, "flagged: my temperature is a secret") if "secret 0" in str(body) else "S1"

    server = serve(behave)
    refused, *others = ask(backend(server.model, concurrency=1), choices(3))
    assert refused.text is None and "secret" not in refused.problem and [each.text for each in others] == ["S1"] * 2
    assert all(body["temperature"] == 0 for body in server.bodies)


@pytest.mark.parametrize(
    "response",
    [
        completion("S1", "length"),
        completion("S1", "content_filter"),
        completion("S1", "error"),
        completion(None, refusal="I cannot."),
        completion("<think>S1"),
    ],
)
@pytest.mark.parametrize("valid", [(), ("S1", "S10")])
def test_a_cut_or_failed_answer_is_not_whole_and_is_not_cached(serve, response, valid):
    server, cache = serve(lambda body: response if "secret" in str(body) else "S1"), Cache()
    (answer,) = ask(backend(server.model, retries=0), [Request((("user", "secret"),), valid)], cache)
    assert not answer.whole and cache.is_empty() and not (valid and answer.text)


def test_a_cut_message_never_enters_a_corpus(serve):
    from relational_gym import load_model
    from relational_gym.text.corpus import write_corpus

    server = serve(lambda body: completion("Half a", "length") if "dinner" in str(body) else completion("Whole."))
    corpus = write_corpus(backend(server.model), load_model(), load_prompts(), 2, 0, None)
    assert corpus["text"].value_counts().to_dict() == {"": 15, "Whole.": 15}


def test_users_set_the_token_limit_and_further_fields(serve, tmp_path, refused):
    server = serve(openai_reasoning)
    fields = ["reasoning_effort=low", 'provider={"sort": "price"}', "temperature=null"]
    command = ["strategies", "hi", "--model", server.model, "--max-tokens", "5000"]
    main([*command, *(f"--request-field={field}" for field in fields)])
    sent = {name: value for name, value in server.bodies[-1].items() if name not in ("model", "messages")}
    assert sent == {"max_completion_tokens": 5000, "reasoning_effort": "low", "provider": {"sort": "price"}}
    assert "temperature" in refused(main, *command, "--request-field", "temperature=0.5")
    assert "cannot be set" in refused(main, *command, "--request-field", "stream=true")
    assert "not valid JSON" in refused(main, *command, "--request-field", "provider={sort: 1}")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((text, "Yes") for text in ("Yes.", "**Yes**", "yes", '"Yes"', "Answer: **Yes**", "Yes, there is no doubt")),
        ('```json\n{"answer": "No"}\n```', "No"),
        ('{"answer": 2}', "2"),
        ("S10 Grief", "S10"),
        ("**S1** (grief)\n\nIt is not S10.", "S1"),
        *((text, None) for text in ("No one knows", "Yes/No", "Yes, or No", "Not yes", "S1\nS10", "S1, S10", "S100")),
    ],
)
def test_an_answer_is_read_as_models_write_it_and_never_guessed(text, expected):
    assert chosen(text, ("Yes", "No", "2", "S1", "S10")) == expected


def test_the_first_line_of_an_answer_that_moves_on_to_another_choice_is_not_taken():
    for text in ("S1: no\nS2: yes", "S1 is wrong.\nThe answer is S2.", "S1.\nFinal answer: S2."):
        assert chosen(text, ("S1", "S2")) is None
    assert chosen("S1\n\nS2 does not fit.", ("S1", "S2")) == "S1"
