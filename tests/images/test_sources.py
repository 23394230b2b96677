"""Where a tower comes from: other layouts of a checkpoint, mmproj files and bundles."""

import itertools
import json
import math
import shutil
import struct

import pytest

from tests.images.pictures import twins_request
from tests.images.programs import COMPILE, EXACT, RUN, TWINS, call, error_of, refusal, result, run


def rewritten(name, folder, renames, channels_last=False):
    """A copy of a twin, whose tensors start otherwise."""
    shutil.copytree(TWINS / name / "hf", folder, dirs_exist_ok=True)
    file = (folder / "model.safetensors").read_bytes()
    start = 8 + struct.unpack_from("<Q", file)[0]
    header, data = {}, bytearray(file[start:])
    for key, entry in json.loads(file[8:start]).items():
        old = next((old for old in renames if key.startswith(old)), "")
        header[renames.get(old, "") + key.removeprefix(old)] = entry
        if channels_last and len(shape := entry.get("shape", [])) > 3:
            (begin, end), area = entry["data_offsets"], math.prod(shape[2:])
            values = memoryview(bytes(data[begin:end])).cast("H")
            order = itertools.product(range(shape[0]), range(area), range(3))
            moved = [values[(3 * row + channel) * area + at] for row, at, channel in order]
            data[begin:end] = struct.pack(f"<{len(moved)}H", *moved)
            entry["shape"] = [shape[0], *shape[2:], 3]
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    return folder


TEXT = {"model.language_model.": "language_model.model."}
AS_MLX_VLM_SAVES = {
    "qwen3_vl": TEXT | {"model.visual.": "vision_tower."},
    "gemma3": {},
    "gemma4": TEXT | {"model.": ""},
    "gemma4_unified": TEXT | {"model.": ""},
    "idefics3": {"model.text_model.": "language_model.", "model.": ""},
}


@pytest.mark.parametrize("name", AS_MLX_VLM_SAVES)
def test_mlx_layout(name, tmp_path):
    assert error_of(name, rewritten(name, tmp_path, AS_MLX_VLM_SAVES[name], True)) < EXACT


def test_gemma3_as_transformers_saves_it(tmp_path):
    renames = {"vision_tower.vision_model.": "vision_tower."}
    assert error_of("gemma3", rewritten("gemma3", tmp_path, renames)) < EXACT


def test_a_quantised_copy_keeps_its_tower_and_settings():
    assert EXACT < error_of("qwen3_vl", TWINS / "qwen3_vl/hf", "--quantize", "q8") < 0.1


def test_a_quantised_copy_follows_the_settings(tmp_path):
    def tokens_within(pixels):
        size = {"size": {"shortest_edge": 1, "longest_edge": pixels}}
        (tmp_path / "preprocessor_config.json").write_text(json.dumps(size))
        return len(result(ask(tmp_path, "--quantize", "q8", "--json"))["tokens"])

    shutil.copytree(TWINS / "qwen3_vl/hf", tmp_path, dirs_exist_ok=True)
    assert tokens_within(1024) < tokens_within(1e5)


@pytest.mark.parametrize(
    ("name", "file", "section", "values", "reason"),
    [
        ("qwen3_vl", "preprocessor_config.json", None, {"image_std": [1, 0, 1]}, "image_std"),
        (
            "gemma3",
            "preprocessor_config.json",
            None,
            {"image_mean": [0, math.nan, 0]},
            "image_mean",
        ),
        ("qwen3_vl", "preprocessor_config.json", None, {"max_pixels": "many"}, "max_pixels"),
        (
            "qwen3_vl",
            "config.json",
            "vision_config",
            {"deepstack_visual_indexes": [0, 9]},
            "deepstack",
        ),
        ("qwen3_5", "config.json", "vision_config", {"depth": 2}, "expected 3, as the tower has"),
        ("gemma4_small", "config.json", "text_config", {"pad_token_id": 1}, "pad_token_id"),
    ],
)
def test_a_bad_setting_stops_only_images(name, file, section, values, reason, tmp_path):
    shutil.copytree(TWINS / name / "hf", tmp_path, dirs_exist_ok=True)
    settings = json.loads((tmp_path / file).read_text())
    settings.get(section, settings).update(values)
    (tmp_path / file).write_text(json.dumps(settings))
    assert run("generate", tmp_path, "-p", "Hi", "-n", 1).returncode == 0
    assert reason in refusal(ask(tmp_path))


def test_an_old_mmproj_has_its_mlp_names_swapped(tmp_path):
    file = (TWINS / "idefics3/gguf/mmproj-model.gguf").read_bytes()

    def entry(name):
        return struct.pack("<Q", len(name)) + name.encode()

    for layer, kind in itertools.product((0, 1), ("weight", "bias")):
        up, down = (entry(f"v.blk.{layer}.ffn_{side}.{kind}") for side in ("up", "down"))
        assert up in file and down in file
        file = down.join(part.replace(down, up) for part in file.split(up))
    (tmp_path / "old.gguf").write_bytes(file)
    model = TWINS / "idefics3/gguf/model.gguf"
    assert error_of("idefics3", model, "--mmproj", tmp_path / "old.gguf") < EXACT


def ask(model, *flags, **variables):
    request = json.dumps(twins_request())
    return run("score", model, "--request", "-", *flags, stdin=request, **variables)


@pytest.mark.parametrize(
    ("mmproj", "reason"),
    [
        ("gemma3/gguf/mmproj-model.gguf", "none such is known for qwen35"),
        ("qwen3_vl/gguf/mmproj-model.gguf", "the tower of another model"),
        ("qwen3_5/gguf/model.gguf", "is no mmproj file"),
        ("absent.gguf", "absent.gguf"),
    ],
)
def test_refuses_a_wrong_mmproj(mmproj, reason):
    assert reason in refusal(ask(TWINS / "qwen3_5/gguf/model.gguf", "--mmproj", TWINS / mmproj))


def test_text_alone_touches_no_tower(tmp_path):
    shutil.copy(TWINS / "qwen3_5/gguf/model.gguf", tmp_path)
    (tmp_path / "mmproj-F16.gguf").write_text("not yet whole")
    assert run("generate", tmp_path / "model.gguf", "-p", "Hi", "-n", 1).returncode == 0
    assert "mmproj-F16.gguf" in refusal(ask(tmp_path / "model.gguf"))


@pytest.mark.parametrize("target", ["cpu", "sm_89", "sm_121"])
def test_a_tower_is_planned_with_memory_in_proportion_to_its_patches(target):
    flags = ("--target", target, "--images", "--check", "--json")
    plans = result(call(COMPILE, TWINS / "qwen3_vl/hf", *flags))["targets"][target]["tower"]
    assert [plan["patches"] for plan in plans] == [1024, 2048, 4096, 8192, 16384]
    each = [(plan["device_bytes"] + plan["host_bytes"]) / plan["patches"] for plan in plans]
    assert each == sorted(each, reverse=True)


def test_a_bundle_can_hold_the_tower(tmp_path):
    shutil.copytree(TWINS / "gemma4/gguf", tmp_path / "made")
    (tmp_path / "made/model.toml").write_text(
        '[model]\nsource = "model.gguf"\n[compile]\nimages = true\n'
    )
    for bundle, source in (("whole", "model.toml"), ("text", "model.gguf")):
        flags = ("--target", "cpu", "-o", tmp_path / "made" / bundle)
        assert call(COMPILE, tmp_path / "made" / source, *flags).returncode == 0
    moved = (tmp_path / "made").rename(tmp_path / "moved")
    assert error_of("gemma4", moved / "text") < EXACT

    alone = shutil.copy(RUN, tmp_path)
    request = json.dumps(twins_request())

    def without_compiler(bundle):
        flags = ("--request", "-", "--device", "cpu", "--threads", 1, "--json")
        empty = {"PATH": "", "MLXCEL_CACHE_DIR": str(tmp_path / "cache")}
        return call(alone, "score", "-m", moved / bundle, *flags, stdin=request, **empty)

    assert without_compiler("whole").stdout == ask(moved / "text", "--json").stdout
    assert "compile it with --images" in refusal(without_compiler("text"))
