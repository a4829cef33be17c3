import json
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
from dataclasses import replace
from unittest.mock import Mock
from urllib.request import urlopen

import pytest
from support import COMMAND, ROOT, cli, command, items, run, scores, solver, tiny, wait_until

from connectomebench.core.errors import BenchError
from connectomebench.core.records import Status
from connectomebench.core.workspace import Workspace
from connectomebench.solvers.base import Request
from connectomebench.solvers.local.model import OpenModel
from connectomebench.sources import load_study
from connectomebench.tasks.questions import Questions, WorkedExample

pytestmark = pytest.mark.slow

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"


def requests(drawn, task, texts):
    questions = Questions(Workspace(load_study(drawn / "study.toml"), drawn))
    found = items(drawn / "study.toml", drawn, task)
    return [
        Request(str(n), questions.pose(item, text)) for n, (item, text) in enumerate(zip(found, texts, strict=False))
    ]


@pytest.fixture(scope="module")
def internvl(tmp_path_factory):
    return write_internvl(tmp_path_factory.mktemp("internvl"))


def write_internvl(folder, like_llama=False):
    """Random weights in the real architecture, with the real processor."""
    import tokenizers
    import transformers as hf

    hf.set_seed(0)
    marks = {
        "start_image_token": "<img>",
        "end_image_token": "</img>",
        "context_image_token": "<IMG_CONTEXT>",
        "video_token": "<video>",
    }
    words = ["<pad>", "<unk>", "<eos>", "1", "2", "-", *marks.values()]
    core = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: n for n, word in enumerate(words)}, "<unk>"))
    core.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    if like_llama:
        words += ["▁", "▁-", "\n"]
        vocabulary = {word: n for n, word in enumerate(words)}
        core = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [("▁", "-")], unk_token="<unk>", fuse_unk=True))
        core.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    tokenizer = hf.PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token="<pad>", eos_token="<eos>", extra_special_tokens=marks
    )
    template = (
        "{% for part in messages[0].content %}{{ '<IMG_CONTEXT>' if part.type == 'image' else part.text }} {% endfor %}"
    )
    images = hf.GotOcr2ImageProcessor(size={"height": 448, "width": 448})
    hf.InternVLProcessor(
        images, tokenizer, hf.InternVLVideoProcessor(), image_seq_length=4, chat_template=template
    ).save_pretrained(folder)
    small = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = hf.InternVLConfig(
        vision_config=small | {"image_size": [448, 448], "patch_size": [112, 112]},
        text_config=small | {"model_type": "qwen2", "num_key_value_heads": 2, "vocab_size": len(words)},
        image_token_id=words.index("<IMG_CONTEXT>"),
    )
    hf.InternVLForConditionalGeneration(config).save_pretrained(folder)
    return folder


@pytest.mark.parametrize(("tiling", "tiles"), [(True, 10), (False, 1)])
def test_internvl_tiles_only_when_asked(internvl, drawn, tiling, tiles):
    model, asked = (
        OpenModel(model=str(internvl), tiling=tiling, max_tokens=3, batch_size=2),
        requests(drawn, "split-binary", ["1", "1 2"]),
    )
    shapes = replace(asked[0].question, options=(replace(asked[0].question.options[0], slices=()),))
    assert model._engine.inputs([shapes])["pixel_values"].shape == (3 * tiles, 3, 448, 448)
    assert [reply.status for _, reply in model.answer_all(asked, None)] == [Status.TRUNCATED] * 2


@pytest.mark.parametrize("favoured", ["1", "2"])
def test_likelihood_compares_whole_answers_that_begin_with_the_same_token(tmp_path, drawn, favoured):
    import torch

    model = OpenModel(model=str(write_internvl(tmp_path, like_llama=True)), mode="likelihood", tiling=False)
    engine = model._engine
    tokenizer = engine.processor.tokenizer
    assert tokenizer.tokenize("1")[0] == tokenizer.tokenize("2")[0]
    chances = torch.full([len(tokenizer)], 0.1 / (len(tokenizer) - 3))
    chances[tokenizer.convert_tokens_to_ids(["-", "1", "2"])] = torch.tensor(
        [0.4, 0.3, 0.2] if favoured == "1" else [0.4, 0.2, 0.3]
    )
    engine.model.lm_head.register_forward_hook(lambda _, __, logits: chances.log().expand_as(logits))
    ((_, reply),) = model.answer_all(requests(drawn, "split-choice", ["1"]), None)
    minus_one = 0.4 * (0.3 if favoured == "1" else 0.2)
    assert (reply.text, reply.confidence) == (f"<answer>{favoured}</answer>", pytest.approx(0.3 / (0.5 + minus_one)))


def test_answers_that_part_early_get_their_own_probabilities(internvl, drawn, monkeypatch):
    import torch

    model, spelt = OpenModel(model=str(internvl), mode="likelihood", tiling=False), {"1": (3, 4), "-1": (5, 4, 3)}
    engine, (request,) = model._engine, requests(drawn, "split-binary", ["1"])
    monkeypatch.setattr(engine, "_spelling", spelt.get)
    inputs, weights = engine.inputs([request.question]), []
    for tokens in spelt.values():
        whole = torch.cat([inputs["input_ids"], torch.tensor([tokens])], dim=1)
        logits = engine.model(input_ids=whole, pixel_values=inputs["pixel_values"]).logits[0, -len(tokens) - 1 : -1]
        weights.append(logits.softmax(-1)[range(len(tokens)), tokens].prod().item())
    ((_, reply),) = model.answer_all([request], None)
    assert reply.confidence == pytest.approx(max(weights) / sum(weights), abs=1e-6)


def test_the_batch_is_halved_when_memory_runs_out(internvl, drawn, monkeypatch):
    import torch

    model, sizes = OpenModel(model=str(internvl), tiling=False, mode="likelihood", batch_size=8), []
    generate = model._engine.model.generate

    def cramped(**inputs):
        sizes.append(len(inputs["input_ids"]))
        if sizes[-1] > 2:
            raise torch.OutOfMemoryError
        return generate(**inputs)

    monkeypatch.setattr(model._engine.model, "generate", cramped)
    assert len(dict(model.answer_all(requests(drawn, "split-choice", ["1"] * 8), None))) == 8
    assert sizes == [8, 4, 2, 2, 2, 2]


@pytest.mark.parametrize("is_trusted", [False, True])
def test_remote_code_runs_only_when_the_study_asks(internvl, lab, monkeypatch, is_trusted):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(lab / "modules"))
    monkeypatch.setattr(sys, "path", sys.path.copy())
    folder = shutil.copytree(internvl, lab / "model")
    (folder / "theirs.py").write_text(
        f"from transformers import InternVLConfig\nopen('{lab}/ran', 'w').close()\nclass Config(InternVLConfig): ..."
    )
    config = json.loads((folder / "config.json").read_text()) | {"auto_map": {"AutoConfig": "theirs.Config"}}
    (folder / "config.json").write_text(json.dumps(config))
    keys = {"tasks": ["split-binary"], "max_items": 1, "max_tokens": 1, "tiling": False}
    study = tiny(lab, solver("transformers", model=str(folder), trust_remote_code=is_trusted, **keys))
    cli("reproduce", study, "--out", lab)
    assert (lab / "ran").exists() == is_trusted
    if not is_trusted:
        assert [row["n"] for row in scores(lab).values()] == ["1"], "it must load, or any error would pass"


@pytest.mark.parametrize("mode", ["generate", "likelihood"])
def test_a_padded_batch_answers_as_one_by_one(internvl, drawn, mode):
    asked = requests(drawn, "split-binary", ["1", "1 2 - 2 1 1"])
    alone, batched = (
        dict(
            OpenModel(model=str(internvl), mode=mode, tiling=False, max_tokens=8, batch_size=size).answer_all(
                asked, None
            )
        )
        for size in (1, 2)
    )
    for key, reply in alone.items():
        assert (batched[key].text, batched[key].confidence) == (reply.text, pytest.approx(reply.confidence, abs=1e-5))


def test_without_hugging_face_the_rows_say_why_they_are_empty(lab):
    study = tiny(lab, solver("transformers", model=SMOLVLM, max_items=1, tiling=False), solver("constant"))
    command("run", study, "--out", lab, "--alone", HF_ENDPOINT="http://127.0.0.1:9", HF_HUB_CACHE=lab / "no-models")
    cli("report", study, "--out", lab)
    for row in scores(lab).values():
        assert row["value"] if row["solver"] == "constant" else "no route to Hugging Face" in row["note"]


def test_smolvlm_is_scored_through_transformers_serve_and_says_the_same_as_in_process(folder, download):
    weights, untiled = download(SMOLVLM), folder / "untiled"  # Its seventeen tiles a picture would take minutes.
    untiled.mkdir()
    for path in weights.glob("*.*"):
        (untiled / path.name).symlink_to(path)
    settings = json.loads((untiled / "preprocessor_config.json").read_text()) | {"do_image_splitting": False}
    (untiled / "preprocessor_config.json").unlink()
    (untiled / "preprocessor_config.json").write_text(json.dumps(settings))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def is_up():
        try:
            return urlopen(f"http://127.0.0.1:{port}/health").status == 200
        except OSError:
            return False

    serve = [
        COMMAND.with_name("transformers"),
        "serve",
        untiled,
        "--host=127.0.0.1",
        f"--port={port}",
        "--dtype=float32",
    ]
    server = subprocess.Popen(serve, env=os.environ | {"HF_HUB_OFFLINE": "1"}, stdout=sys.stdout)
    try:
        wait_until(lambda: server.poll() is not None or is_up())
        keys = {
            "model": str(untiled),
            "tasks": ["split-binary"],
            "max_items": 1,
            "max_tokens": 16,
            "background": "white",
        }
        served = solver(
            "openai", name="served", base_url=f"http://127.0.0.1:{port}/v1", extra={"temperature": 0}, **keys
        )
        found = run(folder, served, solver("transformers", name="local", tiling=False, **keys))
    finally:
        server.kill()
    assert [(row["n"], row["n_failed"]) for row in found.values()] == [("1", "0")] * 2
    with sqlite3.connect(folder / "work/tiny/replies.sqlite") as store:
        one, other = ((text.strip(), status) for text, status in store.execute("SELECT text, status FROM replies"))
    assert one[0] and one == other


@pytest.mark.parametrize(
    ("family", "mode"), [("internvl", "generate"), ("smolvlm", "likelihood"), ("smolvlm", "generate")]
)
def test_reusing_pictures_changes_no_reply_and_encodes_each_once(internvl, drawn, download, monkeypatch, family, mode):
    folder = internvl if family == "internvl" else download(SMOLVLM)
    model = OpenModel(model=str(folder), mode=mode, tiling=family == "internvl", max_tokens=4)
    (first,) = requests(drawn, "split-binary", ["Is it one piece? Say 1 or -1."])
    asked, engine = [first, Request("again", replace(first.question, text="2 colours?"))], model._engine
    encode = Mock(wraps=engine.model.get_image_features)
    monkeypatch.setattr(engine.model, "get_image_features", encode)
    quick = dict(model.answer_all(asked, None))
    assert encode.call_count == 5
    engine.reuse, engine.batch_size = None, 1
    for key, reply in model.answer_all(asked, None):
        assert (quick[key].text, quick[key].confidence) == (reply.text, pytest.approx(reply.confidence, abs=1e-4))


def test_worked_examples_are_read_once_and_change_the_reply_as_they_would_without_reuse(internvl, drawn, monkeypatch):
    model = OpenModel(model=str(internvl), mode="likelihood", tiling=False)
    one, other, *posed = (request.question for request in requests(drawn, "split-binary", ["1"] * 4))
    lessons = [(WorkedExample(site.options[0], "1"),) for site in (one, other)]
    asked = [Request(f"{n} {m}", replace(posed[n], examples=lessons[m])) for n, m in ((0, 0), (1, 0), (0, 1))]
    engine, lengths = model._engine, []
    engine.model.model.language_model.register_forward_hook(lambda _, __, output: lengths.append(output[0].shape[1]))
    quick, reused = dict(model.answer_all(asked, None)), sum(lengths)
    engine.reuse = None
    for key, reply in model.answer_all(asked, None):
        assert (quick[key].text, quick[key].confidence) == (reply.text, pytest.approx(reply.confidence, abs=1e-6))
    assert quick["0 0"] != quick["0 1"] and reused < 0.9 * (sum(lengths) - reused)


def write_adapter(base, folder, seed, **saving):
    import peft
    import transformers as hf

    hf.set_seed(seed)
    config = peft.LoraConfig(target_modules=r".*language_model.*[vo]_proj", init_lora_weights=False)
    tuned = peft.get_peft_model(hf.AutoModelForImageTextToText.from_pretrained(base), config)
    tuned.save_pretrained(folder, **saving)
    return tuned.eval()


def test_an_adapter_answers_as_peft_does_and_not_as_its_base(internvl, drawn, tmp_path):
    tuned, asked = write_adapter(internvl, tmp_path, 1), requests(drawn, "split-binary", ["1"])
    plain, adapted = (OpenModel(model=str(path), mode="likelihood", tiling=False) for path in (internvl, tmp_path))
    (before,), (after,) = ([reply for _, reply in model.answer_all(asked, None)] for model in (plain, adapted))
    plain._engine.model, plain._engine.reuse = tuned, None
    ((_, expected),) = plain.answer_all(asked, None)
    assert after.confidence == pytest.approx(expected.confidence, abs=1e-6) != before.confidence


def test_score_keys_an_adapter_by_its_content(internvl, lab):
    def stored_after(folder):
        cli("score", tiny(lab), "--out", lab, "--model", folder, "--tasks", "split-binary", "--set", "max_items=2")
        assert scores(lab)["tissue", "split-binary", folder.name, "description"]["n"] == "2"
        with sqlite3.connect(lab / "work/tiny/replies.sqlite") as store:
            return store.execute("SELECT count(*) FROM replies WHERE confidence > 0").fetchone()[0]

    write_adapter(internvl, lab / "tuned", 1)
    assert stored_after(lab / "tuned") == 2
    assert stored_after((lab / "tuned").rename(lab / "moved")) == 2
    write_adapter(internvl, lab / "moved", 2)
    assert stored_after(lab / "moved") == 4


@pytest.mark.parametrize(
    ("settings", "is_pickled", "cause"),
    [
        ({}, True, "no adapter_model.safetensors"),
        ({"base_model_name_or_path": "/no/such/base"}, False, "base_model can name another"),
        ({"base_model_name_or_path": None}, False, "names no base model"),
        ({"target_modules": ".*language_model.*[qvo]_proj"}, False, "missing adapter keys"),
        ({"r": 3}, False, "cannot be laid over"),
    ],
)
def test_an_adapter_that_is_pickled_or_does_not_fit_is_refused(internvl, tmp_path, settings, is_pickled, cause):
    write_adapter(internvl, tmp_path, 1, safe_serialization=not is_pickled)
    config = tmp_path / "adapter_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | settings))
    with pytest.raises(BenchError, match=cause):
        OpenModel(model=str(tmp_path)).answer_all([], None)


def test_the_lora_example_takes_a_step_on_the_export_and_saves_an_adapter(lab, download):
    from safetensors.numpy import load_file

    download(SMOLVLM)
    cli("dataset", tiny(lab), "--out", lab)
    program = [sys.executable, ROOT / "examples/lora.py", lab / "results/tiny/dataset", lab / "tuned", "0.0001"]
    subprocess.run(program, env=os.environ | {"HF_DATASETS_CACHE": str(lab), "HF_HUB_OFFLINE": "1"}, check=True)
    weights = load_file(lab / "tuned/adapter_model.safetensors")
    assert all("text_model" in name for name in weights)
    assert all(values.any() for name, values in weights.items() if "lora_B" in name), "they start at zero"
    assert OpenModel(model=str(lab / "tuned")).size_billions == 0.256
