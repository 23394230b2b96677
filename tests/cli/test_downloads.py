"""`list` and `rm`, and a model by a part of its name, on a cache in Hugging Face's layout."""

import hashlib
import json
import os

import pytest
from tiny import refusal, result, run

COMMIT = "c" * 40


@pytest.fixture
def cache(tmp_path, monkeypatch, model):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    files = {file.name: file.read_bytes() for file in model.iterdir()}
    for name in ("Tiny-1M", "Tiny-1M-Instruct"):
        store(tmp_path, f"owner/{name}", files)
    store(tmp_path, "other/bert", {"config.json": b'{"model_type": "bert"}'})
    ggufs = {"m-Q4_K_M.gguf": b"4" * 40, "old/m-Q2_K.gguf": b"2" * 20, "m-Q2_K.gguf": b"2" * 20}
    ggufs |= {f"m-Q8_0-0000{n}-of-00002.gguf": str(n).encode() * 80 for n in (1, 2)}
    store(tmp_path, "maker/m-GGUF", ggufs | {"mmproj-F16.gguf": b"tower"})
    return tmp_path


def store(cache, repository, files):
    folder = cache / ("models--" + repository.replace("/", "--"))
    for name, data in files.items():
        blob = folder / "blobs" / hashlib.sha256(data).hexdigest()
        link = folder / "snapshots" / COMMIT / name
        for path in (blob, link, folder / "refs/main"):
            path.parent.mkdir(parents=True, exist_ok=True)
        blob.write_bytes(data)
        link.symlink_to(os.path.relpath(blob, link.parent))
    (folder / "refs/main").write_text(COMMIT)


def listed():
    return {each["name"]: each["bytes"] for each in json.loads(run("list", "--json").stdout)}


def test_lists_what_can_be_run(cache, model):
    size = sum(file.stat().st_size for file in model.iterdir()) + len(COMMIT)
    assert listed() == {
        "maker/m-GGUF:m-Q2_K.gguf": 20,
        "maker/m-GGUF:old/m-Q2_K.gguf": 20,
        "maker/m-GGUF:Q4_K_M": 40,
        "maker/m-GGUF:Q8_0": 160,
        "owner/Tiny-1M": size,
        "owner/Tiny-1M-Instruct": size,
    }
    assert b"maker/m-GGUF:Q8_0" in run("list").stdout


def test_a_unique_part_names_a_model(cache, model):
    wanted = result("tokenize", model, "-p", "é")
    for part, name in (("instr", "Tiny-1M-Instruct"), ("tiny-1m", "Tiny-1M")):
        done = run("tokenize", part, "-p", "é", "--json")
        assert (json.loads(done.stdout), done.stderr.decode()) == (wanted, f"using owner/{name}\n")
    assert "several downloaded models' names:\n  owner/Tiny-1M\n" in refusal(1, "tiny", "-p", "x")
    assert "no downloaded model" in refusal(1, "bert", "-p", "x")
    assert run("pull", "instr").stdout.decode().endswith(f"Instruct/snapshots/{COMMIT}\n")


def test_rm_takes_one_model_and_no_other(cache):
    before = listed()
    assert "several" in refusal(1, "rm", "tiny")
    assert "no downloaded model" in refusal(1, "rm", "other/bert")
    assert "name a model" in refusal(2, "rm", "")
    assert run("rm", "q8_0").stdout == b"removed maker/m-GGUF:Q8_0, which frees 160 B\n"
    assert b"frees 0 B" in run("rm", "old/m-Q2_K.gguf").stdout  # Its twin has the same blob.
    run("rm", "owner/Tiny-1M")
    kept = ("maker/m-GGUF:Q4_K_M", "owner/Tiny-1M-Instruct")
    assert listed() == {name: before[name] for name in kept} | {"maker/m-GGUF:Q2_K": 20}

    run("rm", "q4_k_m")
    run("rm", "q2_k")
    assert sorted(os.listdir(cache)) == ["models--other--bert", "models--owner--Tiny-1M-Instruct"]


def test_a_repositorys_name_removes_all_its_ggufs(cache):
    assert run("rm", "maker/m-GGUF").returncode == 0
    assert list(listed()) == ["owner/Tiny-1M", "owner/Tiny-1M-Instruct"]


def test_an_empty_cache_lists_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "absent"))
    assert listed() == {}
    assert b"no model is downloaded" in run("list").stderr
