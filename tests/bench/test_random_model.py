"""The generator of random checkpoints: its files load, and their weights have the right size."""

import json
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import gguf
import numpy as np

from bench.synthetic import blocks
from bench.synthetic.layers import first_layers
from bench.synthetic.listing import Listing, Tensor, read_listing
from bench.synthetic.weights import Weights

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(os.environ.get("MLXCEL_PROGRAMS", ROOT / "build/bin"))
EMULATOR = PROGRAMS.parent / "lib/libmlxcel-emulator.so"

GGUF_KEYS = {
    "general.architecture": ["str", "qwen3"],
    "qwen3.block_count": ["u32", 3],
    "qwen3.context_length": ["u32", 128],
    "qwen3.embedding_length": ["u32", 256],
    "qwen3.feed_forward_length": ["u32", 256],
    "qwen3.attention.head_count": ["u32", 2],
    "qwen3.attention.head_count_kv": ["i32", [1, 1, 1]],
    "qwen3.attention.key_length": ["u32", 128],
    "qwen3.attention.layer_norm_rms_epsilon": ["f32", 1e-6],
}
GGUF_TENSORS = """\
token_embd.weight Q6_K 300 256
output_norm.weight F32 256
blk.{0-2}.attn_norm.weight F32 256
blk.{0-2}.attn_q.weight Q4_K 256 256
blk.{0-2}.attn_k.weight Q4_K 128 256
blk.{0-2}.attn_v.weight Q4_K 128 256
blk.{0-2}.attn_q_norm.weight F32 128
blk.{0-2}.attn_k_norm.weight F32 128
blk.{0-2}.attn_output.weight Q4_K 256 256
blk.{0-2}.ffn_norm.weight F32 256
blk.{0-2}.ffn_gate.weight Q4_K 256 256
blk.{0-2}.ffn_up.weight Q4_K 256 256
blk.{0,1}.ffn_down.weight Q4_K 256 256
blk.2.ffn_down.weight Q8_0 256 256
"""
FACTOR_NAMES = ("w.scales", "w.biases")
MLX_CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": 3,
    "hidden_size": 128,
    "intermediate_size": 128,
    "num_attention_heads": 2,
    "vocab_size": 300,
    "max_position_embeddings": 128,
    "tie_word_embeddings": False,
    "quantization": {"bits": 4, "group_size": 64, "lm_head": {"bits": 6, "group_size": 32}},
}
MLX_TENSORS = """\
model.embed_tokens.weight BF16 300 128
model.norm.weight BF16 128
lm_head.weight U32 300 24
lm_head.scales F16 300 4
lm_head.biases F16 300 4
model.layers.{0-2}.input_layernorm.weight BF16 128
model.layers.{0-2}.post_attention_layernorm.weight BF16 128
""" + "".join(
    f"model.layers.{{0-2}}.{name}_proj.{part}\n"
    for name in [f"self_attn.{x}" for x in "qkvo"] + ["mlp.gate", "mlp.up", "mlp.down"]
    for part in ("weight U32 128 16", "scales BF16 128 2", "biases BF16 128 2")
)


def values_of(listing, name):
    weights = Weights(listing, 0)
    tensor = weights.by_name[name]
    data = np.concatenate(list(weights.pieces(tensor)))
    assert len(data) == weights.byte_count(tensor)
    if tensor.kind == "U32":
        return data
    return gguf.quants.dequantize(data, gguf.GGMLQuantizationType[tensor.kind]).astype(float)


class Values(unittest.TestCase):
    def assert_keeps_a_rows_size(self, values, columns):
        self.assertLess(abs(values.mean()) * columns**0.5, 0.03)
        # The FP4 types' scales are powers of two.
        self.assertTrue(0.7 < values.std() * columns**0.5 < 1.42, values.std())

    def test_every_type_that_the_product_reads_keeps_a_rows_size(self):
        read = {t.name for t in gguf.GGUFReader(ROOT / "tests/checkpoint/data/blocks.gguf").tensors}
        self.assertLessEqual({name.partition(".")[0] for name in read}, set(blocks.KINDS))
        for kind in blocks.KINDS:
            for columns in 256, 28672:
                with self.subTest(kind=kind, columns=columns):
                    tensor = Tensor("w", kind, (2**18 // columns, columns))
                    values = values_of(Listing({"model_type": "llama"}, [tensor]), "w")
                    self.assert_keeps_a_rows_size(values, columns)

    def test_so_does_every_width_of_mlx(self):
        rows, columns = 256, 1024
        for bits, group in (2, 32), (3, 64), (4, 64), (5, 128), (6, 32), (8, 64):
            with self.subTest(bits=bits):
                tensors = [Tensor("w.weight", "U32", (rows, columns * bits // 32))]
                tensors += [Tensor(n, "BF16", (rows, columns // group)) for n in FACTOR_NAMES]
                config = {"model_type": "llama", "quantization": {"group_size": group}}
                packed, scales, biases = (
                    values_of(Listing(config, tensors), tensor.name) for tensor in tensors
                )
                codes = np.unpackbits(packed, bitorder="little").reshape(-1, bits)
                groups = (codes @ 2 ** np.arange(bits)).reshape(-1, group)
                self.assert_keeps_a_rows_size(groups * scales[:, None] + biases[:, None], columns)


class Layers(unittest.TestCase):
    def test_an_mtp_head_follows_the_kept_layers(self):
        config = {"general.architecture": "a", "a.block_count": 4, "a.nextn_predict_layers": 1}
        config |= {"a.attention.head_count_kv": [1, 2, 3, 4], "a.rope.sections": [5, 6, 7, 0]}
        tensors = [Tensor(f"blk.{layer}.x", "F32", (layer,)) for layer in range(4)]
        cut = first_layers(Listing(config, tensors, dict.fromkeys(config, "u32")), 1)
        self.assertEqual(cut.tensors, [tensors[0], Tensor("blk.1.x", "F32", (3,))])
        changed = {"a.block_count": 2, "a.attention.head_count_kv": [1, 4]}
        self.assertEqual(cut.config, config | changed)

    def test_gemma_4_ends_in_a_global_layer(self):
        kinds = ["sliding_attention", "sliding_attention", "full_attention"] * 2
        text = {"num_hidden_layers": 6, "num_kv_shared_layers": 3, "layer_types": kinds}
        tensors = [Tensor(f"model.language_model.layers.{i}.x", "F32", (i,)) for i in range(6)]
        tensors += [Tensor("model.language_model.embed_tokens_per_layer.weight", "F32", (9, 48))]
        tensors += [Tensor("model.vision_tower.encoder.layers.5.x", "F32", (7,))]
        whole = Listing({"model_type": "gemma4", "text_config": text}, tensors)
        cut = first_layers(whole, 2)
        self.assertEqual([tensor.shape for tensor in cut.tensors], [(0,), (2,), (9, 16), (7,)])
        expected = {"num_hidden_layers": 2, "num_kv_shared_layers": 0, "layer_types": kinds[1:3]}
        self.assertEqual(cut.text_config, expected)
        self.assertEqual(first_layers(whole, 5).text_config["num_kv_shared_layers"], 2)

    def test_the_listed_shapes_name_each_tensor_once(self):
        folders = list((ROOT / "bench/shapes").iterdir())
        self.assertTrue(folders)
        for folder in folders:
            names = [tensor.name for tensor in read_listing(folder).tensors]
            self.assertEqual(len(names), len(set(names)), folder)


class Files(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.gguf = self.listing("gguf", "gguf.json", GGUF_KEYS, GGUF_TENSORS)

    def listing(self, name, file, config, tensors):
        folder = self.folder / name
        folder.mkdir()
        (folder / file).write_text(json.dumps(config))
        (folder / "tensors").write_text(tensors)
        return folder

    def script(self, name, *arguments, **variables):
        command = [sys.executable, "-B", "-m", f"bench.{name}", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)

    def make(self, listing, name, *flags):
        done = self.script("random_model", listing, self.folder / name, *flags)
        self.assertEqual(done.returncode, 0, done.stderr)
        return self.folder / name

    def assert_sane(self, model):
        out = self.folder / "logits.npy"
        command = [PROGRAMS / "mlxcel-run", "score", "-m", model, "--device", "cpu"]
        done = subprocess.run(
            [*command, "-p", "a bad café", "--logits-out", out], capture_output=True
        )
        self.assertEqual(done.returncode, 0, done.stderr)
        spreads = np.load(out).std(axis=1)
        self.assertTrue(((spreads > 0.7) & (spreads < 1.4)).all(), spreads)

    def test_both_containers_run_and_give_sane_logits(self):
        mlx = self.listing("mlx", "config.json", MLX_CONFIG, MLX_TENSORS)
        for listing, name in (self.gguf, "model.gguf"), (mlx, "model"):
            with self.subTest(name):
                self.assert_sane(self.make(listing, name, "--layers", 2))

    def test_so_do_layers_with_scales_of_their_own(self):
        schemes = {
            "awq": ["qweight I32 128 16", "qzeros I32 2 16", "scales F16 2 128"],
            "gptq": ["qweight I32 16 128", "qzeros I32 2 16", "scales F16 2 128", "g_idx I32 128"],
            "fp8": ["weight F8_E4M3 128 128", "weight_scale_inv BF16 2 2"],
            "modelopt": ["weight U8 128 64", "weight_scale F8_E4M3 128 8", "weight_scale_2 F32"],
        }
        floats = [line for line in MLX_TENSORS.splitlines() if "norm" in line or "embed" in line]
        layers = re.findall(r"(\S+_proj)\.weight", MLX_TENSORS)
        for method, parts in schemes.items():
            with self.subTest(method):
                settings = {"quant_method": method, "bits": 4, "group_size": 64}
                config = MLX_CONFIG | {"quantization": settings}
                config["tie_word_embeddings"] = True
                lines = floats + [f"{layer}.{part}" for layer in layers for part in parts]
                listing = self.listing(method, "config.json", config, "\n".join(lines))
                self.assert_sane(self.make(listing, f"{method}-model", "--layers", 1))

    def test_a_tensor_depends_on_the_seed_and_not_on_the_layers_kept(self):
        def tensors(name, *flags):
            reader = gguf.GGUFReader(self.make(self.gguf, name, *flags))
            return {tensor.name: tensor.data.tobytes() for tensor in reader.tensors}

        whole, cut = tensors("whole"), tensors("cut", "--layers", 1)
        self.assertEqual((len(whole), len(cut), len(set(whole.values()))), (35, 13, 35))
        self.assertTrue(cut.items() <= whole.items())
        self.assertFalse(tensors("other", "--seed", 1).items() & whole.items())

    def test_bad_input_names_its_cause_and_leaves_nothing(self):
        def refusal(listing, *flags, out="new/out"):
            done = self.script("random_model", listing, self.folder / out, *flags)
            self.assertEqual((done.returncode, done.stderr.count("\n")), (1, 1), done.stderr)
            self.assertEqual(list(self.folder.glob("new/*")), [])
            return done.stderr

        self.assertIn("expected 1 to 3, found 4", refusal(self.gguf, "--layers", 4))
        self.assertIn("already exists", refusal(self.gguf, out="gguf/tensors"))
        self.assertIn("tensors", refusal(self.folder / "absent"))
        for name, line, cause in [
            ("type", "w TQ1_0 4 256", "TQ1_0"),
            ("shape", "w F32 4x4", "line 1"),
            ("blocks", "w Q4_K 4 100", "blocks of 256"),
        ]:
            self.assertIn(cause, refusal(self.listing(name, "gguf.json", GGUF_KEYS, line)))
        plain = self.listing("plain", "config.json", {"model_type": "llama"}, MLX_TENSORS)
        self.assertIn("'quantization' is missing", refusal(plain))

    @unittest.skipUnless(EMULATOR.exists(), "this build has no CUDA")
    def test_the_emulator_matches_the_cpu(self):
        flags = ["--layers", 1, "--programs", PROGRAMS, "--schedules"]
        emulated = {"MLXCEL_CUDA_LIBRARY": str(EMULATOR), "MLXCEL_EMULATOR_ARCH": "sm_121"}
        done = self.script("match_cpu", self.gguf, *flags, "sm_121,sm_7", **emulated)
        self.assertRegex(done.stdout, r"\n\| gguf \| sm_121 \|( [\d.e-]+ \|){5} yes \| ok \|\n")
        self.assertEqual(done.returncode, 1)
        self.assertIn("sm_7 is too old", done.stderr)
