"""Servers that speak OpenAI's API each in their own way."""

import importlib.util
import threading
import time
from itertools import count

import pytest
from standins.models import COMMON_FIELDS, OPENAI_FIELDS, Models, error
from standins.published import from_pixels
from standins.server import Response
from support import PRICE, model, run

from connectomebench.solvers.base import Workload
from connectomebench.solvers.hosted.solvers import Anthropic, OpenAI
from connectomebench.solvers.hosted.wire import GREETING

ITEMS = 10


def ask(folder, server, budget=5, **keys):
    """The row of ten segments."""
    (row,) = run(
        folder, model("openai", server, **{"tasks": ["segment-type"], "price": PRICE} | keys), budget=budget
    ).values()
    return row


def posts(server, answer):
    """Has `answer(number)` reply to each POST, and returns the list that they are counted in."""
    seen = []

    def intercept(request):
        if request.method == "POST":
            seen.append(request)
            return answer(len(seen))
        return None

    server.intercept = intercept
    return seen


def said(message):
    return message["choices"][0]["message"]


def thinking_in_the_total(message):
    message["usage"] |= {"completion_tokens": 100, "total_tokens": message["usage"]["prompt_tokens"] + 3100}


def thinking_in_the_details(message):
    message["usage"] |= {"completion_tokens": 100, "completion_tokens_details": {"reasoning_tokens": 3000}}


@pytest.mark.parametrize("quirk", [thinking_in_the_total, thinking_in_the_details])
def test_thinking_is_billed_as_output(folder, capsys, quirk):
    with Models(quirk=quirk, output_tokens=3100) as server:
        ask(folder, server, budget=0.3)
    assert 0.2 < server.dollars(PRICE) <= 0.3
    assert f"spent ${server.dollars(PRICE):.2f} of $0.30\n" in capsys.readouterr().out


@pytest.mark.parametrize("field", ["max_tokens", "max_completion_tokens"])
@pytest.mark.parametrize("batch", [False, True])
def test_a_server_gets_the_limit_under_the_name_that_it_takes(folder, field, batch):
    with Models(from_pixels, fields={"model", "messages", field}, refusal=422, output_tokens=9000) as server:
        row = ask(folder, server, max_tokens=500, batch=batch)
    assert row["value"] == "1.0" and server.last_body[field] == 500 and set(server.answered.values()) == {1}


@pytest.mark.parametrize(
    ("obeyed", "keys"), [("max_tokens", {}), ("max_completion_tokens", {"limit_field": "max_completion_tokens"})]
)
def test_a_server_that_ignores_one_name_keeps_to_the_other(folder, obeyed, keys):
    with Models(from_pixels, obeys=[obeyed], output_tokens=9000) as server:
        assert ask(folder, server, budget=0.23, max_tokens=500, **keys)["value"] == "1.0"
    assert server.dollars(PRICE) <= 0.23


@pytest.mark.parametrize("batch", [False, True])
def test_the_first_reply_over_the_limit_stops_the_solver_and_is_kept(folder, batch):
    with Models(from_pixels, obeys=[], output_tokens=9000) as server:
        row = ask(folder, server, budget=0.23, max_tokens=500, batch=batch)
    assert server.answered.total() == 1 and row["n"] == "1" and "wrote 9,000 tokens where 500" in row["note"]


def test_a_later_overrun_costs_no_more_than_the_requests_in_flight(folder):
    with Models(obeys=[]) as server:
        posts(server, lambda number: number == 5 and setattr(server, "output_tokens", 30_000))
        row = ask(folder, server, budget=1, max_tokens=500, votes=5, concurrency=4)
    assert server.answered.total() <= 4 + 4 and "limit_field" in row["note"]


def test_an_overrun_shows_in_the_text_where_no_tokens_are_counted(folder):
    with Models(lambda text, pngs: "word " * 5000, quirk=lambda message: message.pop("usage")) as server:
        assert "were allowed" in ask(folder, server, max_tokens=500)["note"]
    assert server.answered.total() == 1


def only_a_total(message):
    message["usage"] = {"total_tokens": message["usage"]["prompt_tokens"] + message["usage"]["completion_tokens"]}


def other_names(message):
    usage = message["usage"]
    message["usage"] = {"input_tokens": usage["prompt_tokens"], "output_tokens": usage["completion_tokens"]}


def long_uncounted_thinking(message):
    message["usage"], said(message)["reasoning_content"] = None, "word " * 9000


@pytest.mark.parametrize("quirk", [only_a_total, other_names, long_uncounted_thinking])
def test_an_overrun_shows_in_any_shape_of_usage(folder, quirk):
    with Models(quirk=quirk, obeys=[], output_tokens=9000) as server:
        assert "were allowed" in ask(folder, server, budget=0.23, max_tokens=500)["note"]
    assert server.answered.total() == 1


@pytest.mark.parametrize("status", [500, 524])
def test_a_billed_http_error_counts_against_the_budget(folder, status):
    def bills_and_fails(number):
        if number % 4 != 1:
            usage = server.chat(seen[-1])["usage"]
            return Response({"error": {"message": "upstream"}} | ({"usage": usage} if status == 500 else {}), status)
        return None

    with Models() as server:
        seen = posts(server, bills_and_fails)
        ask(folder, server, budget=0.2, max_tokens=500, concurrency=1)
    assert 0.05 < server.dollars(PRICE) <= 0.2


def test_a_limit_that_is_too_high_is_refused_in_the_servers_words(folder):
    with Models() as server:
        seen = posts(server, lambda _: "max_tokens" in seen[-1].json and error(400, message="max_tokens must be <= 9"))
        assert "must be <= 9" in ask(folder, server)["note"]


def test_a_damaged_line_of_a_batch_costs_that_line(folder):
    def cut_one_line(request):
        for name, data in server.files.items():
            if request.path.endswith(f"{name}/content") and len(server.batches) == 1:
                return Response(data[:-20])
        return None

    with Models(from_pixels) as server:
        server.intercept = cut_one_line
        assert ask(folder, server, batch=True)["n"] == str(ITEMS)
    assert server.answered.total() == ITEMS + 1


def test_a_reply_that_broke_off_is_billed_never_scored_and_tried_again(folder, capsys):
    turns = count()

    def every_other_breaks_off(message):
        if next(turns) % 2 == 0:
            message["choices"][0] = {"message": {"content": "<answer>g</answer> is wr"}, "finish_reason": "error"}

    with Models(from_pixels, quirk=every_other_breaks_off) as server:
        assert ask(folder, server, concurrency=1)["value"] == "1.0"
    assert server.answered.total() == 2 * ITEMS and f"spent ${server.dollars(PRICE):.2f} of" in capsys.readouterr().out


def in_parts(message):
    drafts = [
        {"type": "thinking", "thinking": "<answer>g</answer>"},
        {"type": "reasoning_text", "text": "<answer>g</answer>"},
    ]
    said(message)["content"] = [{"type": "text", "text": said(message)["content"]}, *drafts]


def only_thinking(message):
    said(message).update(reasoning_content=said(message)["content"], content=None)


@pytest.mark.parametrize(
    ("quirk", "value"),
    [
        (in_parts, "1.0"),
        (only_thinking, "0.0"),
        (lambda message: said(message).update(reasoning_content="<answer>g</answer>"), "1.0"),
        (lambda message: message.update(usage=None), "1.0"),
        (lambda message: message.update(usage=dict.fromkeys(message["usage"])), "1.0"),
        (lambda message: message["usage"].update(completion_tokens=None), "1.0"),
        (lambda message: message["choices"][0].update(finish_reason=None), "1.0"),
    ],
)
def test_an_oddly_shaped_reply_is_read_and_never_asked_for_again(folder, quirk, value):
    with Models(from_pixels, quirk=quirk) as server:
        rows = [ask(folder, server) for _ in range(2)]
    assert [(row["value"], row["n"]) for row in rows] == [(value, str(ITEMS))] * 2 and server.answered.total() == ITEMS


def test_a_reply_without_counts_is_held_against_the_budget_but_not_called_spent(folder, capsys):
    with Models(quirk=lambda message: message.update(usage=None), output_tokens=4096) as server:
        ask(folder, server, budget=0.3)
    assert 0 < server.dollars(PRICE) <= 0.3 and "spent $0.00 of $0.30; at most $0.2" in capsys.readouterr().out


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (
            lambda _: Response(b"<html><style>p{}</style><h1>Sign in to the proxy</h1></html>"),
            "reply: Sign in to the proxy",
        ),
        (lambda _: Response({"error": {"message": "No provider is free", "code": 502}}), "No provider is free"),
        (lambda _: time.sleep(3), "no reply within timeout_s"),
    ],
    ids=["page", "error", "silence"],
)
def test_a_server_that_gives_no_reply_stops_after_two_requests_in_its_own_words(folder, capsys, kind, answer, words):
    with Models() as server:
        seen = posts(server, answer)
        limit_s = 0.2 if "timeout" in words else 60
        found = run(folder, model(kind, server, price=PRICE, timeout_s=limit_s), budget=5)
    shown = capsys.readouterr().out
    assert len(seen) <= 2 and all(words in row["note"] for row in found.values())
    assert "spent $0.00" in shown and "raise BUDGET_USD" not in shown


def test_a_server_that_stops_replying_is_named_and_not_the_budget(folder):
    with Models() as server:
        posts(server, lambda number: number > 3 and Response(b"<p>Session expired</p>"))
        row = ask(folder, server, budget=0.3)
    assert "Session expired" in row["note"] and row["n"] == "3"


@pytest.mark.parametrize("refusal", [error(400), error(504), error(403, message="flagged by moderation")])
def test_a_first_question_that_is_always_refused_costs_only_itself(folder, refusal):
    with Models(from_pixels) as server:
        seen = posts(server, lambda _: seen[-1].body == seen[0].body and refusal)
        row = ask(folder, server, votes=1 if refusal.status == 504 else 10, concurrency=1)
    assert (row["value"], row["n"], row["n_failed"]) == ("1.0", "9", "1")


def test_questions_that_always_fail_do_not_hold_up_a_task_added_later(folder):
    with Models(from_pixels) as server:
        seen = posts(server, lambda number: number > ITEMS - 2 and b"one letter" in seen[-1].body and error(500))
        assert ask(folder, server, concurrency=1)["n_failed"] == "2"
        found = run(folder, model("openai", server, price=PRICE, tasks=["segment-type", "merge-binary"]), budget=5)
    assert [row["n"] for row in found.values()] == ["8", "12"]


def test_only_openai_gets_openais_own_fields(folder, monkeypatch):
    with Models(from_pixels, fields=COMMON_FIELDS) as other, Models(from_pixels, fields=OPENAI_FIELDS) as home:
        assert ask(folder, other, votes=2)["value"] == "1.0"
        monkeypatch.setattr(OpenAI, "home", f"{home.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
        assert ask(folder, home, votes=2)["value"] == "1.0"
    assert {"prompt_cache_key", "max_completion_tokens"} < set(home.last_body)


@pytest.mark.parametrize(
    "name", ["claude-sonnet-5-5", "claude-sonnet-5", "claude-haiku-5-5", "claude-opus-5-6-20261101"]
)
def test_claude_5_has_room_to_think_and_the_plan_counts_it(name):
    from connectomebench.core.records import Task

    thinker, plain = Anthropic(model=name), Anthropic(model="claude-sonnet-4-6")
    tokens = [own.estimate(Workload(Task.SPLIT_BINARY, 1, 1, 1000)).tokens_out for own in (thinker, plain)]
    assert (thinker.call().max_tokens, plain.call().max_tokens) == (16_384, 4096) and tokens[0] > 3 * tokens[1]


@pytest.mark.parametrize(
    "words", ["Enqueued token limit reached. Limit: 9,000 enqueued tokens.", "token_limit_exceeded"]
)
@pytest.mark.parametrize("at_once", [False, True], ids=["the batch fails", "its creation is refused"])
def test_a_full_batch_queue_gets_smaller_batches_one_after_another(folder, words, at_once):
    with Models(from_pixels) as server:
        server.queue = {"tokens": 9000, "words": words, "at_once": at_once}
        found = run(
            folder, model("openai", server, batch=True, price=PRICE, tasks=["segment-type", "merge-binary"]), budget=5
        )
        assert [row["value"] for row in found.values()] == ["1.0"] * 2 and set(server.answered.values()) == {1}
        turned_away = server.turned_away
        run(folder, model("openai", server, batch=True, price=PRICE, tasks=["split-binary"]), budget=5)
    assert server.turned_away == turned_away > 0, "the limit is remembered"


def test_a_queue_with_no_room_at_all_stops_the_solver(folder):
    with Models() as server:
        server.queue = {"tokens": 10, "words": "token_limit_exceeded", "at_once": False}
        assert "queue has no room" in ask(folder, server, batch=True)["note"]


def test_localhost_is_the_same_server(folder):
    with Models() as server:
        for host in ("127.0.0.1", "localhost", "LOCALHOST"):
            assert ask(folder, server, base_url=server.url.replace("127.0.0.1", host) + "/v1")["n"] == str(ITEMS)
    assert server.answered.total() == ITEMS


def test_each_burst_of_refusals_halves_the_concurrency_again(folder):
    """Each burst is held until it is whole, and a moment longer, in which one request too many would show."""
    sizes, lock, waiting, crowds = [16, 8, 4, 2], threading.Lock(), [], []

    def refuses_in_bursts(number):
        with lock:
            if number == 1 or not sizes:
                return None
            waiting.append(turn := threading.Event())
            is_last = len(waiting) == sizes[0]
        if is_last:
            time.sleep(0.1)
            with lock:
                crowds.append(len(waiting))
                sizes.pop(0)
                while waiting:
                    waiting.pop().set()
        turn.wait(60)
        return error(429, {"Retry-After": 0.1})

    with Models(from_pixels) as server:
        posts(server, refuses_in_bursts)
        row = ask(folder, server, votes=10, concurrency=16)
    assert crowds == [16, 8, 4, 2] and row["value"] == "1.0"


def test_retries_of_a_rate_limit_outlast_a_minute():
    spec = importlib.util.find_spec("connectomebench.core.retries")
    spec.loader.exec_module(retries := importlib.util.module_from_spec(spec))  # With the waits that users get.
    waits = []

    def refused():
        raise retries.Failure("429", retries.RATE_LIMITED_ATTEMPTS)

    with pytest.raises(retries.Failure):
        retries.persist(refused, waits.append)
    assert 120 < sum(waits) < 300


def test_unparsed_replies_get_a_warning_with_an_example(folder, capsys):
    with Models(lambda text, pngs: "A blue thing.\x1b[2J") as server:
        ask(folder, server)
    assert (
        r"10 of 10 replies give no plain answer, such as one that ends 'A blue thing.\x1b[2J'"
        in capsys.readouterr().out
    )


def test_a_tool_call_is_named_as_the_cause(folder):
    def calls_a_tool(message):
        said(message).update(content=None, tool_calls=[{"type": "function", "function": {"name": "zoom"}}])

    with Models(quirk=calls_a_tool) as server:
        assert "called a tool (zoom)" in ask(folder, server, max_items=1)["note"]
    message = {"content": [{"type": "tool_use", "name": "zoom"}], "stop_reason": "tool_use"}
    assert "called a tool (zoom)" in Anthropic(model="claude-sonnet-5").wire.reply(message).text


@pytest.mark.parametrize(
    ("name", "url", "is_told", "price"),
    [
        ("gpt-5.6-terra", OpenAI.home, True, 2),
        ("gpt-6.2-sol", OpenAI.home, True, 2),
        ("gpt-4.1", OpenAI.home, False, 2),
        ("gpt-5.6-terra", "https://proxy.example/v1", False, 2.5),
    ],
)
def test_a_single_vote_pays_for_no_cache_write_or_plans_it(name, url, is_told, price):
    solver = OpenAI(model=name, base_url=url)
    assert (solver.wire.body(GREETING, cache=False).get("prompt_cache_options") == {"mode": "explicit"}) == is_told
    assert "prompt_cache_options" not in solver.wire.body(GREETING, cache=True)
    estimate = solver.estimate(Workload(GREETING.task, 10, 10, 400))
    output = estimate.tokens_out * solver.tariff.output
    assert estimate.dollars == pytest.approx((estimate.tokens_in * price + output) / 1e6)
