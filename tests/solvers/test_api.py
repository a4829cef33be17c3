"""The real SDKs against the stand-in."""

import shutil
import signal
import sqlite3
import time
from datetime import date
from itertools import count, pairwise

import pytest
from standins.models import Models, error
from standins.published import from_pixels
from standins.server import DROP, Response
from support import PRICE, cli, command, items, kill_when, model, rows, run, start
from support import api_study as study

from connectomebench.core.files import replacing
from connectomebench.core.workspace.stores import ReplyStore
from connectomebench.evaluate.heuristics import is_for_development, listed_rules
from connectomebench.solvers.hosted.anthropic_wire import AnthropicWire
from connectomebench.solvers.hosted.budget import Budget
from connectomebench.solvers.hosted.openai_wire import OpenAIWire
from connectomebench.solvers.hosted.prices import catalogue
from connectomebench.solvers.hosted.solvers import OpenAI

KINDS = pytest.mark.parametrize("kind", ["openai", "anthropic"])
BATCHED = pytest.mark.parametrize("batch", [False, True], ids=["direct", "batched"])


@KINDS
@pytest.mark.parametrize(("batch", "protocol"), [(False, "paper"), (True, "strict")])
def test_a_model_that_reads_the_pixels_is_right_on_all_five_tasks(folder, kind, batch, protocol):
    with Models(from_pixels) as server:
        found = run(folder, model(kind, server, batch=batch, votes=2), protocol=protocol)
    assert [row["value"] for row in found.values()] == ["1.0"] * 5
    assert not any("served by" in row["note"] for row in found.values()), "a lab's own model is no stand-in"
    assert bool(server.batches) == batch and set(server.answered.values()) == {2}


def test_more_votes_send_only_what_is_missing_and_hit_the_cache(folder):
    with Models() as server:
        for votes in (5, 5, 10):
            run(folder, model("anthropic", server, votes=votes, tasks=["segment-type"]))
    assert set(server.answered.values()) == {10}
    assert server.tokens["cached"] == 9 * server.tokens["input"]


@KINDS
def test_refusals_and_truncations_are_counted_apart_and_not_asked_again(folder, kind):
    endings = iter(["refused"] * 2 + ["truncated"] * 3 + [""] * 5)
    with Models(lambda text, pngs: (from_pixels(text, pngs), next(endings))) as server:
        for _ in range(2):
            found = run(folder, model(kind, server, tasks=["segment-type"]))
    (row,) = found.values()
    assert row["value"] == "0.5" and "2 refused" in row["note"] and "3 truncated" in row["note"]


def test_a_failure_gets_eight_attempts_is_never_scored_and_is_asked_again(folder):
    with Models(from_pixels) as server:
        entry, tries = model("openai", server, tasks=["segment-type"], max_items=1), []
        server.intercept = lambda request: request.method == "POST" and (tries.append(1) or error(500))
        (row,) = run(folder, entry).values()
        assert (len(tries), row["value"], row["n"], row["n_failed"]) == (8, "", "0", "1")
        server.intercept = lambda request: None
        (row,) = run(folder, entry).values()
    assert (row["value"], row["n_failed"]) == ("1.0", "0")


def test_retry_after_is_honoured(folder):
    times = []

    def busy_at_first(request):
        if request.method == "POST":
            times.append(time.monotonic())
            return len(times) < 3 and error(429, {"Retry-After": 0.4})
        return None

    with Models() as server:
        server.intercept = busy_at_first
        run(folder, model("openai", server, tasks=["segment-type"], max_items=1))
    assert len(times) == 3 and all(later - earlier >= 0.4 for earlier, later in pairwise(times))


@pytest.mark.parametrize(
    ("kind", "refusal", "cause"),
    [
        ("openai", error(429, code="insufficient_quota"), "no money"),
        ("openai", error(429, type="project_spend_limit_exceeded"), "no money"),
        ("anthropic", error(429, details={"error_code": "enforced_spend_limit_reached"}), "no money"),
        ("anthropic", error(400, message="You have reached your specified API usage limits."), "no money"),
        ("anthropic", error(402), "no money"),
        ("openai", error(403), "OPENAI_API_KEY"),
        ("openai", error(404, code="model_not_found"), "not found"),
    ],
)
def test_a_hopeless_solver_stops_at_once_and_the_others_go_on(folder, kind, refusal, cause):
    posts = []
    with Models() as broken, Models(from_pixels) as working:
        broken.intercept = lambda request: request.method == "POST" and (posts.append(1) or refusal)
        found = run(folder, model(kind, broken, name="broken", max_items=2), model("openai", working, max_items=1))
    assert len(posts) == 1
    assert all(cause in row["note"] if row["solver"] == "broken" else row["value"] == "1.0" for row in found.values())


def test_a_model_that_the_server_calls_retired_is_never_asked(folder):
    with Models() as server:
        server.intercept = lambda request: Response({"id": "seer", "lifecycle": "retired"})
        found = run(folder, model("anthropic", server))
    assert all("retired" in row["note"] for row in found.values()) and not server.answered


@pytest.mark.page
def test_a_wrong_key_reaches_no_message_or_file(folder, monkeypatch, capsys):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-wrong-secret")
    with Models(key="right") as server, Models() as echo:
        echo.intercept = lambda request: Response(str(request.headers).encode())
        run(folder, model("openai", server), model("openai", echo, name="echo"))
    said = "".join(capsys.readouterr())
    assert "OPENAI_API_KEY" in said and "sk-wrong-secret" not in said
    assert not [file for file in folder.rglob("*.*") if b"sk-wrong-secret" in file.read_bytes()]


def test_nothing_is_sent_without_a_budget_and_plan_shows_the_saving(folder, capsys):
    with Models() as server:
        found = run(folder, model("openai", server, price=PRICE, votes=10))
    assert not server.calls and all("BUDGET_USD" in row["note"] for row in found.values())
    cli("plan", folder / "study.toml", "--out", folder)
    assert "at list price" in capsys.readouterr().out


@BATCHED
def test_a_budget_finishes_whole_cells_cheapest_first(folder, batch):
    budget = 0.2 if batch else 0.4
    with Models() as server:
        found = run(folder, model("openai", server, price=PRICE, batch=batch, max_tokens=500), budget=budget)
    assert 0 < server.dollars(PRICE) <= budget
    done = {task for (_, task, *_), row in found.items() if row["value"]}
    assert "segment-type" in done and "merge-choice" not in done
    assert all("items:" not in row["note"] for row in found.values())


def test_the_cap_holds_when_replies_are_far_dearer_than_planned(folder):
    with Models(latency_s=0.02, output_tokens=4096) as server:
        found = run(
            folder, model("openai", server, price=PRICE, tasks=["merge-choice"], votes=5, concurrency=64), budget=1
        )
    assert 0.9 < server.dollars(PRICE) <= 1
    assert all("budget does not cover" in row["note"] for row in found.values())


@pytest.mark.parametrize(
    ("keys", "environment", "cause"),
    [
        ({"model": "unheard-of"}, {}, "price is unknown"),
        ({"model": "unheard-of", "base_url": "https://models.example/v1"}, {}, "price is unknown"),
        ({"model": "gpt-6-luna"}, {}, "set OPENAI_API_KEY"),
        ({"model": "gpt-6-luna"}, {"OPENAI_API_KEY": "k", "OPENAI_BASE_URL": "x"}, "base_url"),
        ({"model": "o4-mini"}, {"OPENAI_API_KEY": "k"}, "retired"),
        ({"model": "gpt-6-luna", "ends": date(2020, 1, 1)}, {}, "retired"),
    ],
)
def test_obstacles_name_what_is_missing(monkeypatch, keys, environment, cause):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert cause in OpenAI(**keys).obstacle()


def test_the_providers_key_goes_to_no_other_host(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    assert OpenAI(model="m", base_url="https://models.example/v1").call().key != "secret"
    assert OpenAI(model="m").call().key == "secret"


def test_every_successor_has_a_price():
    assert all(catalogue()[listing.successor].price for listing in catalogue().values() if listing.ends)


@KINDS
def test_batches_are_split_by_bytes(folder, kind, monkeypatch):
    for limits in (OpenAIWire, AnthropicWire):
        monkeypatch.setattr(limits, "BATCH_BYTES", 12_000)
    with Models(from_pixels) as server:
        server.batch_bytes = {kind: 12_000}
        (row,) = run(folder, model(kind, server, batch=True, tasks=["segment-type"])).values()
    assert len(server.batches) > 2 and row["value"] == "1.0"


@pytest.mark.slow
@KINDS
@pytest.mark.parametrize("moment", ["while it waits", "before the id arrives"])
def test_a_restart_collects_a_batch_and_does_not_pay_twice(folder, kind, moment):
    def swallow_the_id(request):
        if request.method == "POST" and request.path.endswith("batches"):
            server.dispatch(request)
            process.wait()
            return DROP
        return None

    with Models(from_pixels) as server:
        entry, server.holding = model(kind, server, batch=True, tasks=["segment-type"]), True
        server.intercept = swallow_the_id if "id" in moment else server.intercept
        process = start("run", study(folder, entry), "--out", folder)
        kill_when(lambda: server.batches if "id" in moment else server.calls[f"{kind}_batch"], process)
        server.holding = False
        (row,) = run(folder, entry).values()
    assert row["value"] == "1.0" and len(server.batches) == 1


def test_a_batch_keeps_to_the_cap_when_pictures_cost_more_than_assumed(folder, monkeypatch):
    monkeypatch.setattr("standins.models.PICTURE_TOKENS", 25_000)
    with Models() as server:
        run(folder, model("openai", server, price=PRICE, batch=True, max_tokens=400), budget=1)
    assert server.batches and server.dollars(PRICE) <= 1


def test_a_refused_batch_frees_its_money_and_leaves_no_ticket(folder):
    with Models(from_pixels) as server:
        server.intercept = lambda request: "batches" in request.path and error(404)
        for batch, n in ((True, "1"), (False, "10")):
            entry = model("openai", server, model="gpt-6-luna", price=PRICE, batch=batch, tasks=["segment-type"])
            (row,) = run(folder, entry, budget=1).values()
            assert row["n"] == n and not (folder / "work/tiny/budget.json").exists()


def test_a_cancelled_batch_is_not_sent_again(folder):
    with Models() as server:
        server.intercept = lambda request: "batches/" in request.path and Response({"status": "cancelled"})
        (row,) = run(folder, model("openai", server, batch=True, tasks=["segment-type"])).values()
    assert len(server.batches) == 1 and "cancelled" in row["note"]


def stored(folder):
    path = folder / "work/tiny/replies.sqlite"
    with sqlite3.connect(path, timeout=60) as database:
        return database.execute("SELECT count(*) FROM replies WHERE status != 'failed'").fetchone()[0]


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "batch"), [("anthropic", False), ("openai", True)])
def test_failures_and_three_kills_change_no_score_and_repeat_no_reply(folder, kind, batch):
    clean = shutil.copytree(folder, folder.with_name("clean"))
    with Models(latency_s=0.02) as server:
        entry, budget = model(kind, server, price=PRICE, votes=3, max_tokens=400, batch=batch, concurrency=4), 3
        expected, total = run(clean, entry, budget=budget), stored(clean)
        server.answered.clear(), server.tokens.clear(), server.cached.clear()
        server.failure_rate, path = 0.2, study(folder, entry)
        for share in (0.2, 0.45, 0.7):
            process = start("run", path, "--out", folder, "--alone", impatient=True, BUDGET_USD=budget)
            kill_when(lambda: (folder / "work/tiny/budget.json").exists() and stored(folder) >= share * total, process)  # noqa: B023
        assert (folder / "work/tiny/budget.json").exists()
        time.sleep(0.5)  # For the killed process's last requests to be served.
        server.failure_rate, had, before = 0, stored(folder), server.answered.total()
        assert run(folder, entry, budget=budget) == expected
    assert server.answered.total() - before <= total - had
    assert server.dollars(PRICE) <= budget


@pytest.mark.slow
def test_a_killed_run_and_its_restart_share_one_cap(folder):
    with Models(latency_s=0.05) as server:
        path = study(folder, model("openai", server, price=PRICE, votes=2, max_tokens=400, concurrency=2))
        kill_when(lambda: server.dollars(PRICE) > 0.15, start("run", path, "--out", folder, BUDGET_USD=0.4))
        said = command("run", path, "--out", folder, BUDGET_USD=0.4)
    assert server.dollars(PRICE) <= 0.4 and "budget" in said


def test_what_was_in_flight_at_a_kill_is_told_as_at_most_so_much_more(tmp_path, capsys):
    Budget(1, tmp_path / "budget.json").hold("in flight", 0.03)
    with Budget(1, tmp_path / "budget.json") as resumed:
        resumed.settle("next", 0.2)
    assert "spent $0.20 of $1.00; at most $0.03 more" in capsys.readouterr().out


def test_the_drafts_of_a_killed_run_are_removed_and_a_living_writers_is_kept(folder):
    abandoned = folder / "work/tiny/.draft-0123abcd-budget.json"
    abandoned.touch()
    with replacing(kept := folder / "work/tiny/notes/kept.txt") as draft:
        draft.write_text("whole")
        run(folder)
    assert not abandoned.exists() and kept.read_text() == "whole"


def test_a_stop_signal_while_a_reply_is_stored_loses_none_in_flight(folder, monkeypatch, request):
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGTERM, usual))
    put, calls = ReplyStore.put, count()

    def interrupted(store, replies):
        if next(calls) == 2:
            signal.raise_signal(signal.SIGTERM)
        put(store, replies)

    monkeypatch.setattr(ReplyStore, "put", interrupted)
    with Models(latency_s=0.1) as server:
        cli("run", study(folder, model("openai", server, concurrency=4, votes=5)), "--out", folder)
    assert 3 < stored(folder) == server.answered.total() < 12
    assert signal.getsignal(signal.SIGTERM) is signal.default_int_handler


@pytest.mark.slow
@pytest.mark.page
def test_an_export_rebuilds_the_tables_with_no_key_or_data(folder, tmp_path):
    with Models() as server:
        run(folder, model("openai", server, votes=3, prompts=["null", "description"]))
    cli("export", folder / "study.toml", "--out", folder)
    cli("report", folder / "results/tiny/replies.json.gz", "--out", tmp_path / "elsewhere")
    for name in ("scores.csv", "comparison.csv", "differences.csv"):
        ours, theirs = (
            rows(place / name) for place in (folder / "results/tiny", tmp_path / "elsewhere/results/tiny-export")
        )
        assert [row.get("value", row) for row in ours] == [row.get("value", row) for row in theirs] and ours


def test_a_rule_keeps_the_lines_that_carry_it_on():
    reply = "Rules:\n1. **Line**:\n   Pieces are collinear.\n\n2) Width\n\n   matches.\n- Touch.\n\nI hope this helps."
    assert listed_rules(reply) == ["**Line**: Pieces are collinear.", "Width matches.", "Touch."]


@pytest.mark.slow
def test_heuristics_come_from_some_neurons_and_are_tested_on_the_others(folder):
    asked = []

    def learns(text, pngs):
        if not pngs:
            asked.append(text)
            return "Here you are:\n- Count the bars.\n2. Count them again."
        return (
            from_pixels(text, pngs) if "Count the bars" in text else "<analysis>I guess.</analysis><answer>-1</answer>"
        )

    with Models(learns) as server:
        path = study(folder, model("openai", server, tasks=["split-binary"]))
        cli("heuristics", path, "--out", folder)
        held_out = [item for item in items(path, folder, "split-binary") if not is_for_development(42, item.neuron)]
        (row,) = rows(folder / "results/tiny/heuristics/seer/change.csv")
        assert (row["n"], row["before"], row["after"], row["difference"]) == (str(len(held_out)), "0.5", "1.0", "0.5")
        assert asked[0].count("I guess") == 5 - len(held_out) // 2

        rules = folder / "results/tiny/heuristics/seer/split.learned.txt"
        assert rules.read_text() == "Rules of thumb:\n- Count the bars.\n- Count them again.\n"
        path.write_text("seed = 7\n" + path.read_text())
        cli("heuristics", path, "--out", folder)
        assert {i.neuron for i in items(path, folder, "split-binary") if is_for_development(7, i.neuron)} & {
            item.neuron for item in held_out
        }
        assert rows(rules.with_name("change.csv"))[0]["n"] == row["n"]

        rules.write_text("- Something else.")
        cli("heuristics", path, "--out", folder)
    assert len(asked) == 1 and rows(rules.with_name("change.csv"))[0]["difference"] == "0.0"
