"""The benchmark scripts' arithmetic and verdicts, over stand-ins whose speeds are known."""

import csv
import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock
from xml.etree import ElementTree

from bench import load


class Scripts(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def program(self, path, output):
        file = self.folder / path
        file.parent.mkdir(exist_ok=True)
        file.write_text(f"#!/bin/sh\necho '{json.dumps(output)}'\n")
        file.chmod(0o755)
        return file

    def build(self, name, rate):
        result = {"decode_tok_s": rate, "prefill_ms": 10, "device": "card", "bandwidth_share": 0.6}
        return self.program(f"{name}/mlxcel-run", result).parent

    def script(self, name, *arguments):
        command = [sys.executable, "-B", "-m", f"bench.{name}", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def test_a_loss_beyond_one_per_cent_fails(self):
        for rate, status in [(1100, 0), (995, 0), (985, 1)]:
            builds = ["--old", self.build("old", 1000), "--new", self.build("new", rate)]
            done = self.script("regression", "a.gguf", *builds, "--rounds", 1)
            self.assertEqual(done.returncode, status, done.stderr)
        self.assertIn("decode of a.gguf, 8,192", done.stderr)

    def test_a_format_is_held_to_its_twins_share_and_its_files_size(self):
        model, used = self.folder / "model.gguf", self.folder / "used"
        model.write_bytes(bytes(10 << 20))
        program = self.build("ours", 1000) / "mlxcel-run"
        timing = '{"decode_tok_s": 9, "prefill_ms": 1, "device": "", "bandwidth_share": %s}'
        meter = self.program("tools/nvidia-smi", 0)
        meter.write_text(f"#!/bin/sh\ncat {used}\n")
        # A context's cache takes 2 MiB.
        self.program("ours/mlxcel-compile", 0).write_text(
            '#!/bin/sh\necho "{\\"targets\\": {\\"sm_90\\": '
            '{\\"device_bytes\\": $((($5 > 1) << 21))}}}"\n'
        )
        path = f"{meter.parent}:{os.environ['PATH']}"
        for share, mebibytes, miss in [(0.48, 11, ""), (0.47, 11, "speed"), (0.48, 12, "memory")]:
            used.write_text("100")
            program.write_text(
                f'#!/bin/sh\ncase "$*" in\n--version) echo 1;;\n'
                f"*twin.gguf*) echo '{timing % 0.5}';;\nbench*) echo '{timing % share}';;\n"
                f"*) echo {102 + mebibytes} >{used}.new; mv {used}.new {used};;\nesac\n"
            )
            with mock.patch.dict(os.environ, PATH=path):
                pair = ["--pair", model, "twin.gguf", "--batch", 1]
                done = self.script("formats", *pair, "--programs", program.parent)
            self.assertIn(f"| {2 * share:.3f} | 0.01 | 0.00 | {mebibytes / 10:.3f} |", done.stdout)
            self.assertEqual(done.returncode, bool(miss), done.stderr)
            self.assertIn(miss, done.stderr)

    def test_the_race_takes_the_peers_right_rows_and_feeds_the_projection(self):
        common = {"gpu_info": "card", "build_commit": "abc"}
        tests = [(512, 0, 0, 30e6), (0, 128, 0, 1), (512, 0, 512, 1), (0, 128, 512, 256e6)]
        rows = [
            common | {"n_prompt": prompt, "n_gen": new, "n_depth": depth, "samples_ns": [time]}
            for prompt, new, depth, time in tests
        ]
        ours, peer, name = self.build("ours", 1000), self.program("peer", rows), "=a<b>.gguf"
        done = self.script("versus", name, "--programs", ours, "--llama-bench", peer, "-o", ours)
        self.assertIn("| 1,000.0 | 500.0 | 2.00 | +0.0% | 60% | 1,000 | 10.0 | 30.0 |", done.stdout)
        ElementTree.parse(ours / "versus.svg")
        with (ours / "versus.csv").open() as file:
            self.assertEqual([row["model"] for row in csv.DictReader(file)], ["'" + name] * 9)

        decode = {"launches": 100, "bytes": 0, "device_bytes": 0.85 * 273e6, "host_bytes": 0}
        decode |= {"expert_bytes": 0, "kernels": []}
        report = {"device_bytes": 13e9, "decode": decode}
        self.program("ours/mlxcel-compile", {"targets": {"sm_89": report, "sm_121": report}})
        done = self.script(
            "projection", name, "--programs", ours, "--measured", ours / "versus.csv"
        )
        self.assertIn("| 1,000 | 400 | 714 |", done.stdout, done.stderr)
        self.assertIn("does not fit", done.stdout)

    def test_a_round_is_projected_from_its_bytes_and_a_stated_acceptance(self):
        millisecond = 0.85 * 273e6  # Of a GB10's bytes.
        steps = {"1": {"weight_bytes": 4 * millisecond}}
        steps["4"] = {"weight_bytes": 5 * millisecond, "launches": 170}
        link = {"weight_bytes": millisecond, "launches": 10}
        report = {
            "device_bytes": 13e9,
            "decode": {"launches": 100, "bytes": 5 * millisecond},
            "steps": steps,
            "drafter": {"draft": link | {"weight_bytes": 1e12}, "cut_draft": link},
        }
        both = {"targets": {"sm_89": report, "sm_121": report}}
        ours = self.program("ours/mlxcel-compile", both).parent
        rounds = ["--launch-us", 5, "--drafts", 3, "--tokens-a-round", 2, 3]
        done = self.script("projection", "a.gguf", "--programs", ours, *rounds)
        self.assertIn("| 200 | 10.0 | 2.0, 3.0 | 200, 300 |", done.stdout, done.stderr)

        self.program("ours/mlxcel-run", {"decode_tok_s": 100, "round_ms": 2})
        done = self.script("speculative", "a", "--programs", ours, "--drafts", 2, "--replay", 1.75)
        self.assertTrue(done.stdout.startswith("A projection"), done.stderr)
        self.assertIn("| 2 | 1.75 | 0.5 |", done.stdout)
        self.assertIn(
            "1 to 8 tokens",
            self.script("speculative", "a", "--programs", ours, "--replay", 9).stderr,
        )

    def test_batches_race_every_peer_at_each_size(self):
        ours, figures = self.build("ours", 1000), self.folder / "vllm.csv"
        peer = self.program("peer/llama-batched-bench", {"t_pp": 1, "speed_tg": 300})
        figures.write_text(
            "model,prompt_tokens,batch,decode_tok_s,hardware,version\n"
            "a,512,1,100,card,1\na,512,8,700,card,1\n"
        )
        peers = ["--llama-bench", peer.with_name("llama-bench"), "--vllm", figures]
        race = ["versus", "a.gguf", "--programs", ours, *peers, "-o", ours, "--batch"]
        done = self.script(*race, "1,8")
        self.assertIn("| a, 8 x 512 | 1,000 | 700 | 300 |", done.stdout, done.stderr)
        ElementTree.parse(ours / "batches.svg")
        self.assertIn("no row for a.gguf at 2 sequences", self.script(*race, "2").stderr)

    def test_a_load_counts_tokens_while_all_are_decoding(self):
        early = load.Reply(0, [1, 2, 3, 4, 5], 5)
        late = load.Reply(0, [3, 4, 5, 6], 8)  # Two tokens an event.
        values = [row["Value"] for row in load.summary([early, late])]
        self.assertEqual(values, ["2", "3", "2,000.0", "3,000.0", "1,000.0", "1,000.0"])
        self.assertIsNone(load.steady_rate([early, load.Reply(0, [6, 7], 2)]))
