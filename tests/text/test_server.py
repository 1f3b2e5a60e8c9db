import argparse
import json
import logging
import sqlite3
import threading
from collections import Counter

import pytest

from relational_gym import InputError
from relational_gym.llm import Answer, Cache, Request, ask, backend
from relational_gym.llm.naming import add_backend_arguments, backends_from
from relational_gym.llm.server import MAX_FAILURES_IN_A_ROW

SOON = {"retry-after-ms": 1}


def choice(text):
    return Request((("user", text),), ("S1", "S2"))


def said(body):
    return body["messages"][-1]["content"]


def test_a_choice_is_constrained_and_at_temperature_zero(serve):
    server = serve(lambda body: '{"answer": "S2"}')
    assert ask(backend(server.model), [choice("hello")]) == [Answer("S2")]
    (body,) = server.bodies
    assert body["response_format"]["json_schema"]["schema"]["properties"]["answer"]["enum"] == ["S1", "S2"]
    assert (body["model"], body["temperature"]) == ("mock", 0)


def test_rate_limits_errors_and_timeouts_are_retried(serve):
    tries = Counter()

    def behave(body):
        tries[said(body)] += 1
        if tries[said(body)] > 1:
            return "S1"
        if said(body) == "slow":
            server.closing.wait()
        return int(said(body)), SOON, b"{}"

    server = serve(behave)
    answers = ask(backend(server.model, timeout=1, retries=3), map(choice, ["429", "503", "slow"]))
    assert answers == [Answer("S1")] * 3
    assert min(tries.values()) >= 2


@pytest.mark.parametrize(
    "reply", ["S3", "", None, "S1 or S2", '{"answer": "S3"}', '{"answer": ["S1"]}', '{"answer": "S', "[1]", "[" * 9999]
)
def test_a_bad_answer_is_missing_and_is_never_cached(serve, reply):
    server, cache = serve(lambda body: reply), Cache()
    model = backend(server.model)
    first, again = (ask(model, [choice("a")], cache) for _ in range(2))
    assert first == again
    assert first[0].text is None and first[0].problem
    assert len(server.bodies) == 2 and cache.is_empty()


@pytest.mark.parametrize("response", [(200, {}, b"<html>"), (200, {}, b'{"choices": []}'), (429, SOON, b""), "hang"])
def test_a_request_that_got_no_answer_is_missing_and_is_asked_again_later(serve, response):
    server, cache = serve(lambda body: server.closing.wait() if response == "hang" else response), Cache()
    (answer,) = ask(backend(server.model, retries=0, timeout=0.2), [choice("a")], cache)
    assert answer.text is None and not answer.final
    server.behave = lambda body: "S2"
    assert ask(backend(server.model), [choice("a")], cache) == [Answer("S2")]


def test_concurrency_is_reached_and_bounded_and_order_is_kept(serve):
    together, active, peaks = threading.Barrier(3), set(), []

    def behave(body):
        active.add(said(body))
        together.wait(30)
        peaks.append(len(active))
        together.wait(30)
        active.remove(said(body))
        return said(body)

    server = serve(behave)
    texts = [str(number % 12) for number in range(24)]
    answers = ask(backend(server.model, concurrency=3), [Request((("user", text),)) for text in texts])
    assert [answer.text for answer in answers] == texts
    assert set(peaks) == {3} and len(server.bodies) == 12


def test_a_server_that_keeps_failing_stops_the_job(serve):
    server = serve(lambda body: (500, {}, b""))
    with pytest.raises(OSError, match=r"keeps failing.*500"):
        ask(backend(server.model, retries=0, concurrency=1), [choice(str(number)) for number in range(200)])
    assert len(server.bodies) == MAX_FAILURES_IN_A_ROW + 1


def test_a_run_of_refused_messages_does_not_stop_the_job(serve):
    server = serve(lambda body: (400, {}, b"") if said(body).isdigit() else "S1")
    answers = ask(backend(server.model), map(choice, [*map(str, range(40)), "fine"]))
    assert [answer.text for answer in answers] == [None] * 40 + ["S1"]


def test_no_key_or_message_reaches_a_log_an_error_or_the_cache(serve, caplog, tmp_path):
    caplog.set_level(logging.DEBUG)
    server = serve(lambda body: "S1" if "first" in said(body) else (401, {}, b'{"error": "key-secret text-secret"}'))
    model, cache = backend(server.model, key="key-secret"), Cache(tmp_path / "cache")
    ask(model, [choice("first text-secret")], cache)
    with pytest.raises(InputError, match="401") as error:
        ask(model, [choice("text-secret")], cache)
    assert server.headers[0]["authorization"] == "Bearer key-secret"
    assert "secret" not in caplog.text + str(error.value)
    assert b"secret" not in (tmp_path / "cache").read_bytes()


def test_text_goes_only_to_the_given_address(serve, monkeypatch):
    other = serve(lambda body: "S1")
    given = serve(lambda body: (307, {"Location": f"{other.address}/chat/completions"}, b""))
    for name in ("OPENAI_BASE_URL", "HTTP_PROXY", "http_proxy", "ALL_PROXY"):
        monkeypatch.setenv(name, other.address)
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "secret")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: secret\nAuthorization: secret")
    with pytest.raises(InputError, match="redirects"):
        ask(backend(given.model), [choice("a")])
    assert not other.bodies
    assert "secret" not in json.dumps(given.headers)


def test_a_key_goes_to_one_server(serve, monkeypatch):
    one, other = serve(lambda body: "S1"), serve(lambda body: "S1")
    monkeypatch.setenv("MY_KEY", "secret")
    parser = argparse.ArgumentParser()
    add_backend_arguments(parser)
    with pytest.raises(InputError, match="exactly one server"):
        backends_from(parser.parse_args(["--key-env", "MY_KEY"]), [one.model, other.model])
    args = parser.parse_args(["--key-env", f"MY_KEY@{one.address}"])
    for model in backends_from(args, [one.model, other.model]).values():
        ask(model, [choice("a")])
    assert ["secret" in json.dumps(server.headers) for server in (one, other)] == [True, False]


@pytest.mark.parametrize(
    "name",
    [
        "http://127.0.0.1/v1",
        "m@ftp://127.0.0.1",
        "m@http://me:secret@127.0.0.1",
        "m@http://",
        "m@http://127.0.0.1?key=secret",
    ],
)
def test_bad_addresses_are_refused(name):
    with pytest.raises(InputError) as error:
        backend(name)
    assert "secret" not in str(error.value)


def test_the_cache_refuses_files_that_are_not_its_own(tmp_path):
    (tmp_path / "notes").write_text("my notes, which are long enough to be taken for a header")
    sqlite3.connect(tmp_path / "other").execute("CREATE TABLE t (a)")
    Cache(tmp_path / "newer")
    sqlite3.connect(tmp_path / "newer").execute("PRAGMA user_version = 2")
    for name, cause in (("notes", "not a cache"), ("other", "another program"), ("newer", "format 2")):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(InputError, match=cause):
            Cache(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


def test_a_full_disk_stops_the_job_and_keeps_what_was_finished(serve, tmp_path):
    server, cache = serve(lambda body: said(body) * 500), Cache(tmp_path / "cache")
    requests = [Request((("user", str(number)),)) for number in range(30)]
    model = backend(server.model, concurrency=1)
    cache._db.execute("PRAGMA max_page_count = 6")
    with pytest.raises(OSError, match="full"):
        ask(model, requests, cache)
    assert 1 < len(server.bodies) < 30
    assert ask(model, requests, Cache(tmp_path / "cache"))[-1].text == "29" * 500
    assert len(server.bodies) == 31  # only the answer that found no room is asked for again
