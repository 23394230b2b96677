"""The loop of docs/profiling.md: dump, edit, compile, profile, edit again, and compare."""

import json
import re
from pathlib import Path

import pytest
from tiny import WIDTH, compiled, refusal, result, run

SHORT = ["--prompt-tokens", 8, "-n", 6]


def set_batch(dump, value):
    dump.write_text(re.sub(r"\bbatch = \d+", f"batch = {value}", dump.read_text()))


def batches(dump):
    return set(re.findall(r"\bbatch = (\d+)", dump.read_text()))


def rename_head(dump, name):
    dump.write_text(dump.read_text().replace("@lm_head_norm_matvec", f"@{name}"))


def test_a_dump_shows_what_ran_and_keeps_every_edit(model, tmp_path):
    folder, bundle, first = tmp_path / "dump", tmp_path / "edited.mlxcel", tmp_path / "first.json"
    final, beside = folder / "final.mlir", folder / "final.new.mlir"
    result("profile", model, *SHORT, "--dump-ir", folder)
    result("profile", model, *SHORT, "--dump-ir", folder)
    assert not beside.exists()

    set_batch(final, 16)
    rename_head(final, "first_head")
    source = next((folder / "kernels").glob("*.cpp"))
    source.write_text(source.read_text() + "// A note.\n")
    edits = {file: file.read_bytes() for file in (final, source)}
    profile = result("profile", compiled(final, bundle), *SHORT, "--dump-ir", folder)
    first.write_text(json.dumps(profile))
    assert {file: file.read_bytes() for file in edits} == edits
    assert batches(beside) == {"16"}
    assert re.search(r"@first_head\b.*% of a token", beside.read_text())

    beside.write_text(beside.read_text().replace("@first_head", "@second_head"))
    again = result(
        "profile", compiled(beside, bundle), *SHORT, "--dump-ir", folder, "--against", first
    )
    assert "@second_head" in (folder / "final.new.new.mlir").read_text()
    changes = {row["name"]: row for row in again["changes"]}
    assert (changes["first_head"]["verdict"], changes["second_head"]["verdict"]) == ("gone", "new")
    assert changes["token"]["before_microseconds"] == profile["token_microseconds"]
    assert changes["token"]["after_microseconds"] == again["token_microseconds"]


def test_an_unfused_bundle_dumps_its_own_kernels_and_an_unknown_file_is_kept(model, tmp_path):
    bundle, final = compiled(model, tmp_path / "b.mlxcel", "--no-fuse"), tmp_path / "final.mlir"
    for text in "first", "second":
        final.write_text(text)
        ran = result("profile", bundle, *SHORT, "--dump-ir", tmp_path)["kernels"]
    dumped = re.findall(r"dec.kernel @(\w+)", final.read_text())
    assert len(dumped) > 10
    assert set(dumped) <= {kernel["name"] for kernel in ran}
    assert [(tmp_path / f"final.{old}.mlir").read_text() for old in ("old", "old.old")] == [
        "first",
        "second",
    ]


@pytest.mark.parametrize(
    ("time", "noise", "verdict"),
    [(1e9, None, "faster"), (1e9, 2e9, "within noise"), (-1e9, 0, "slower")],
)
def test_a_change_is_judged_against_the_noise(model, tmp_path, time, noise, verdict):
    kernel = {"name": "lm_head_norm_matvec", "count": 1, "microseconds": time}
    if noise is not None:
        kernel["noise_microseconds"] = noise
    stranger = {"name": "\x1b[2J", "count": 2, "microseconds": 1}
    old = tmp_path / "old.json"
    profile = {"kernels": [stranger, kernel], "token_microseconds": 1}
    old.write_text(json.dumps(profile), encoding="utf-16")  # As PowerShell redirects.
    text = run("profile", "-m", model, *SHORT, "--against", old).stdout.decode()
    assert re.search(rf"^kernel +verdict.*\nlm_head_norm_matvec +{verdict} ", text, re.MULTILINE)
    assert "\x1b" not in text


@pytest.mark.parametrize(
    "text", ["[]", '{"kernels": []}', '{"kernels": [1], "token_microseconds": 1}']
)
def test_another_file_is_refused_by_name(model, tmp_path, text):
    (tmp_path / "old.json").write_text(text)
    error = refusal(1, "profile", "-m", model, "--against", tmp_path / "old.json")
    assert "old.json is not what `profile --json` prints" in error


def test_a_comparison_warns_of_another_workload(model, tmp_path):
    old = tmp_path / "old.json"
    old.write_text(json.dumps(result("profile", model, *SHORT)))
    compare = ("profile", "-m", model, "--threads", 1, *SHORT, "--against", old)
    assert b"warning" not in run(*compare).stderr
    assert b"profile's batch was 1, and this one's is 2" in run(*compare, "--batch", 2).stderr


@pytest.mark.parametrize("flag", ["--html", "--trace"])
def test_a_report_replaces_nothing_that_the_run_reads(model, tmp_path, flag):
    old, link = tmp_path / "old.json", tmp_path / "link"
    old.write_text(json.dumps(result("profile", model, *SHORT)))
    link.symlink_to(old)
    for path in old, link, model / "config.json":
        before = path.read_bytes()
        error = refusal(1, "profile", "-m", model, *SHORT, "--against", old, flag, path)
        assert "which this run reads" in error
        assert path.read_bytes() == before
    assert "not an ordinary file" in refusal(1, "profile", "-m", model, flag, tmp_path)
    assert "cannot" in refusal(1, "profile", "-m", model, flag, old / "below")
    assert "same file" in refusal(2, "profile", "-m", model, "--html", link, "--trace", old)

    before = old.read_bytes()
    result("profile", model, *SHORT, flag, link)
    assert link.is_symlink()
    assert old.read_bytes() != before


def test_a_trace_names_layers_and_a_dump_names_its_values(model, tmp_path):
    result("profile", model, *SHORT, "--trace", tmp_path / "token.json", "--dump-ir", tmp_path)
    events = json.loads((tmp_path / "token.json").read_text())["traceEvents"]
    scopes = [event["args"]["scope"] for event in events if event["name"] == "self_attn_attention"]
    assert scopes
    assert scopes == [f"layers.{layer}.self_attn" for layer in range(len(scopes))]

    ir = (tmp_path / "final.mlir").read_text()
    assert re.search(r"dec.launch @self_attn_attention\(%self_attn_q_proj_out\b", ir)
    assert '%query = dec.map "rope scale"' in ir
    source = (tmp_path / "kernels" / "self_attn_attention.cpp").read_text()
    assert re.search(r"AttentionShape<QueryHook,\s+KeyHook,\s+ValueHook,", source)
    assert "// Computes: rope scale\nstruct QueryHook" in source
    assert "Operand::SelfAttnQProjOut" in source
    assert re.search(r"/\*HeadSize=\*/\d+", source)
    assert ") {}" not in source


def test_any_text_in_a_dump_stays_out_of_the_generated_code(model, tmp_path):
    result("profile", model, *SHORT, "--dump-ir", tmp_path)
    final = tmp_path / "final.mlir"
    text = final.read_text().replace('from "', r'from "\0A#error one\0D#error two \\; ')
    text = text.replace('dec.map "', r'dec.map "\0A#error three \\')
    for layer, name in enumerate(["int", r"*/ \0A#error"]):
        text = text.replace(f'"layers.{layer}.cache"', f'"{name}"')
    final.write_text(text)
    bundle = compiled(final, tmp_path / "edited.mlxcel")
    replies = [result("generate", each, "-p", "Hi", "-n", 4)["tokens"] for each in (bundle, model)]
    assert replies[0] == replies[1]


def test_a_floor_counts_bytes_and_arithmetic_for_every_row(model: Path) -> None:
    def mlp(*flags: object) -> dict[str, float]:
        profile = result("profile", model, *SHORT, *flags)
        above = [
            max(0, row["microseconds"] - row["floor_microseconds"]) for row in profile["floors"]
        ]
        assert above == sorted(above, reverse=True)
        row = next(row for row in profile["floors"] if row["name"] == "mlp_norm_matvec")
        memory = 1e6 * row["bytes"] / profile["bandwidth_bytes_s"]
        arithmetic = 1e6 * row["flops"] / profile["peak_flops_s"]
        assert row["floor_microseconds"] == pytest.approx(max(memory, arithmetic))
        return row

    one, three = mlp(), mlp("--batch", 3)
    assert (one["flops"], three["flops"]) == (2 * 2 * WIDTH**2, 3 * 2 * 2 * WIDTH**2)
    # Gate, up and the norm's weights once, and each row's input and result.
    assert one["bytes"] == 4 * (2 * WIDTH**2 + WIDTH + 2 * WIDTH)
    assert three["bytes"] == one["bytes"] + 2 * 4 * 2 * WIDTH


def test_a_prompt_is_profiled_piece_by_piece(model: Path, tmp_path: Path) -> None:
    flags = ["--prefill", "--prompt-tokens", 300, "--runs", 2]
    profile = result("profile", model, *flags, "--trace", tmp_path / "trace.json")
    floors = {row["name"]: row for row in profile["floors"]}
    # Pieces of 256 and 44 rows, which stop at the one layer's cache.
    assert {name: row["count"] for name, row in floors.items()} == dict.fromkeys(
        ["embed_tokens_gather", "self_attn_norm_matvec", "self_attn_attention"], 2
    )
    assert floors["self_attn_norm_matvec"]["flops"] == 300 * 2 * 3 * WIDTH**2
    assert floors["self_attn_attention"]["flops"] == sum(range(301)) * 2 * 2 * WIDTH
    busy = sum(row["microseconds"] for row in floors.values())
    assert busy + profile["gap_microseconds"] == pytest.approx(profile["prompt_microseconds"])

    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    first, second = (event for event in events if event["name"] == "self_attn_attention")
    assert first["args"]["scope"] == "layers.0.self_attn"
    assert second["ts"] >= first["ts"] + first["dur"]

    earlier = tmp_path / "prompt.json"
    earlier.write_text(json.dumps(profile))
    text = run("profile", "-m", model, *flags, "--against", earlier).stdout.decode()
    assert "in 2 pieces" in text
    assert re.search(r"^prompt +(faster|slower|within noise) ", text, re.MULTILINE)
    assert "compare it with --prefill" in refusal(1, "profile", "-m", model, "--against", earlier)


@pytest.mark.parametrize("flags", [["--prefill", "--batch", "2"], ["--runs", "3"]])
def test_a_flag_of_the_other_mode_is_refused(model: Path, flags: list[str]) -> None:
    assert flags[-2] in refusal(2, "profile", "-m", model, *flags)
