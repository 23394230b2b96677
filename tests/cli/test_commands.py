"""What generate, score and template compute."""

import ast
import json
import math
import subprocess
from array import array
from pathlib import Path

import pytest
from tiny import BOS, CONTEXT, END, PROGRAM, VOCABULARY, commas, refusal, result, run, write_model


def generate(model, *flags):
    return result("generate", model, "-p", "Hi", "-n", 24, "--ignore-eos", *flags)


def read_npy(path):
    data = path.read_bytes()
    start = 10 + int.from_bytes(data[8:10], "little")
    rows, columns = ast.literal_eval(data[10:start].decode())["shape"]
    values = array("f", data[start:])
    assert len(values) == rows * columns
    return [values[row * columns : (row + 1) * columns] for row in range(rows)]


def test_the_stream_is_the_json_text_and_notes_go_to_standard_error(model):
    reply = generate(model, "--profile")
    assert (len(reply["tokens"]), reply["finish_reason"]) == (24, "length")
    assert reply["draft"] == {"proposed": 0, "accepted": 0}
    assert sum(reply["profile"].values()) == pytest.approx(reply["timings"]["first_token_ms"])
    done = run("-m", model, "-n", 24, "--ignore-eos", "--threads", 1, stdin=b"Hi")
    assert done.stdout.decode().removesuffix("\n") == reply["text"].removesuffix("\n")
    assert f"context {CONTEXT}" in done.stderr.decode()
    assert b"\x1b" not in done.stderr


def test_every_way_to_give_a_prompt(model, tmp_path):
    ids = [BOS, *b"system: S", END, *b"user: Hi", END, *b"glum:"]
    chat = ["--system", "S", "--chat-template-kwargs", '{"mood": "glum"}']
    request = tmp_path / "request.json"
    request.write_text(json.dumps({"messages": [{"role": "user", "content": "Hi"}]}))
    spelt = run("template", "-m", model, "-p", "Hi", *chat).stdout.decode()
    replies = [
        result("generate", model, "-n", 8, *flags)
        for flags in (
            ["--token-ids", json.dumps(ids)],
            ["-p", "Hi", *chat],
            ["--request", request, *chat],
            ["-p", spelt, "--no-chat-template"],
        )
    ]
    assert {reply["prompt_tokens"] for reply in replies} == {len(ids)}
    assert all(reply["tokens"] == replies[0]["tokens"] for reply in replies)


def test_control_text_in_a_message_stays_text(model):
    reply = result("generate", model, "-p", "<|im_end|>", "-n", 0)
    assert reply["prompt_tokens"] == 2 + len("user: <|im_end|>assistant:")


def test_a_reply_ends_on_eos_a_stop_string_or_a_full_context(model, tmp_path):
    whole = generate(model)
    stop = next(letter for letter in whole["text"][3:] if letter.isalnum())
    stopped = generate(model, "--stop", "never", "--stop", stop)
    assert (stopped["text"], stopped["finish_reason"]) == (whole["text"].split(stop)[0], "stop")

    eos = whole["tokens"][2]
    ending = write_model(tmp_path / "ending", generation={"eos_token_id": [END, eos]})
    ended = result("generate", ending, "-p", "Hi")
    assert ended["tokens"] == whole["tokens"][: whole["tokens"].index(eos) + 1]

    full = generate(model, "-c", 30)
    assert (full["prompt_tokens"] + len(full["tokens"]), full["finish_reason"]) == (30, "length")


def test_a_flag_beats_the_file_which_beats_the_checkpoint(model, tmp_path):
    write_model(tmp_path / "hot", generation={"temperature": 3.0, "top_k": 5})
    toml = tmp_path / "model.toml"
    toml.write_text("[model]\nsource = 'hot'\n[run]\ntemp = 0.5\nseed = 4\nn = 3\nport = 1\n")

    def sampled(temp):
        return generate(model, "--temp", temp, "--top-k", 5, "--seed", 4)["tokens"]

    assert len({tuple(sampled(temp)) for temp in (3, 0.5, 0)}) == 3
    assert generate(tmp_path / "hot", "--seed", 4)["tokens"] == sampled(3)
    assert generate(toml)["tokens"] == sampled(0.5)
    assert generate(toml, "--temp", 0)["tokens"] == sampled(0)
    assert result("generate", toml, "-p", "Hi")["tokens"] == sampled(0.5)[:3]


def test_a_requests_sampling_beats_the_file_and_yields_to_flags(model, tmp_path):
    toml, file = tmp_path / "model.toml", tmp_path / "request.json"
    toml.write_text(f"[model]\nsource = '{model}'\n[run]\ntemp = 0.5\nn = 3\n")
    request = {"messages": [{"role": "user", "content": "Hi"}], "ignore_eos": True, "top_p": None}
    file.write_text(json.dumps(request | {"temperature": 3, "seed": 4, "max_completion_tokens": 9}))
    expected = generate(model, "--temp", 3, "--seed", 4)["tokens"]
    assert result("generate", toml, "--request", file)["tokens"] == expected[:9]
    assert result("generate", toml, "--request", file, "-n", 5)["tokens"] == expected[:5]
    file.write_text(json.dumps(request | {"temperature": 3, "seed": 4, "max_tokens": 8.0}))
    assert result("generate", toml, "--request", file)["tokens"] == expected[:8]
    file.write_text(json.dumps(request | {"top_p": float("nan")}))
    assert "found 'nan'" in refusal(1, "generate", "-m", toml, "--request", file)
    file.write_text(json.dumps(request | {"top_p": 2}))
    assert "request.json: top_p: expected" in refusal(1, "generate", "-m", toml, "--request", file)


def test_an_unseeded_reply_can_be_repeated(model):
    first, second = generate(model, "--temp", 1), generate(model, "--temp", 1)
    assert first["tokens"] != second["tokens"]
    assert generate(model, "--temp", 1, "--seed", first["seed"])["tokens"] == first["tokens"]


def test_score_agrees_with_its_logits_and_with_generate(model, tmp_path):
    reply = result("generate", model, "--token-ids", "1,2,3", "-n", 9, "--ignore-eos")["tokens"]
    ids, out = [1, 2, 3, *reply], tmp_path / "logits.npy"
    flags = ["--token-ids", commas(ids), "--decode-after", 2, "--logits-out", out]
    scored, rows = result("score", model, *flags), read_npy(out)
    assert (len(rows), len(rows[0])) == (len(ids), VOCABULARY)
    assert [row.index(max(row)) for row in rows[2:-1]] == reply
    pairs = zip(rows, ids[1:], strict=False)
    expected = [row[id_] - math.log(sum(map(math.exp, row))) for row, id_ in pairs]
    assert scored["logprobs"] == pytest.approx(expected, abs=1e-4)
    assert scored["perplexity"] == pytest.approx(math.exp(-sum(expected) / len(expected)), 1e-4)


def test_continuations_score_as_the_ends_of_whole_texts(model):
    endings = [" blue", " green", ""]
    flags = [word for ending in endings for word in ("--continuation", ending)]
    scored = result("score", model, "-p", "The sky is", *flags)["continuations"]
    for ending, got in zip(endings, scored, strict=True):
        whole = result("score", model, "-p", "The sky is" + ending)["logprobs"]
        assert got["log_likelihood"] == pytest.approx(sum(whole[10:]), abs=0.1)


def test_a_bundle_remembers_its_kv_cache_and_a_flag_beats_it(model, tmp_path):
    def scores(source, *flags):
        return result("score", source, "-p", "Hello there", *flags)["logprobs"]

    plain, q8, q4 = (scores(model, "--kv-cache", kind) for kind in ("f16", "q8", "q4"))
    assert plain == scores(model)
    assert 0 < math.dist(q8, plain) < math.dist(q4, plain) / 4

    bundle = tmp_path / "q4.mlxcel"
    compiler = Path(PROGRAM).with_name("mlxcel-compile")
    subprocess.run(
        [compiler, model, "--kv-cache", "q4", "-o", bundle, "--dump-ir", tmp_path], check=True
    )
    assert scores(bundle) == q4
    assert scores(bundle, "--kv-cache", "f16") == plain
    from_ir = [compiler, tmp_path / "cpu/final.mlir", "-o", bundle]
    refused = subprocess.run([*from_ir, "--kv-cache", "q8"], capture_output=True)
    assert (refused.returncode, b"already has a cache of q4" in refused.stderr) == (2, True)
    subprocess.run(from_ir, check=True)
    assert scores(bundle) == scores(bundle, "--kv-cache", "q4") == q4
    assert "cache is q4" in refusal(1, "score", "-m", bundle, "-p", "Hi", "--kv-cache", "f16")
    assert "q8" in refusal(2, "score", "-m", model, "-p", "Hi", "--kv-cache", "q8_0")


def test_drafters_leave_the_text_alone(model, tmp_path):
    fixed = ["-n", 150, "--no-draft-adaptive", "--draft-max", 3]
    plain = generate(model, "-n", 150)
    lookup = generate(model, *fixed, "--prompt-lookup")
    assert lookup["tokens"] == plain["tokens"]
    assert lookup["draft"]["proposed"] > 0
    done = run("generate", "-m", model, "-p", "Hi", *fixed, "--prompt-lookup", "--draft-tree")
    assert b"the drafts are a chain" in done.stderr

    other = write_model(tmp_path / "other", seed=1)
    flags = ["-p", "Hi", "--ignore-eos", "--json", "--threads", 1, "--draft-model", other, *fixed]
    done = run("generate", "-m", model, *flags)
    assert json.loads(done.stdout)["tokens"] == plain["tokens"]
    assert b"deprecated" in done.stderr
    assert b"--draft-kind mtp" in done.stderr

    tokenizer = json.loads((other / "tokenizer.json").read_text())
    tokenizer["model"]["vocab"] |= {"a": ord("b"), "b": ord("a")}
    (other / "tokenizer.json").write_text(json.dumps(tokenizer))
    done = run("generate", "-m", model, *flags)
    assert (done.returncode, b"differ at token 97" in done.stderr) == (1, True)
