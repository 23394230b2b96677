"""What users stored with 0.1.0 still opens, and gives the tokens that it gave then."""

import contextlib
import csv
import http.client
import json
import os
import platform
import re
import shutil
import subprocess
import tempfile
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

from tests.released.frozen import (
    CONTEXT,
    NEW_TOKENS,
    PATIENCE,
    RELEASE,
    Frozen,
    commas,
    model_of,
    read_json,
    request_flags,
)

PROGRAM = Path(os.environ.get("MLXCEL_RUN", Path(__file__).parents[2] / "build/bin/mlxcel-run"))
COMPILER = PROGRAM.with_name("mlxcel-compile")
REQUESTS = read_json("requests.json")
CONTROL_TOKEN = re.compile(r"<[|\w]{3,}>")  # A completion leaves these out.


class WithFrozenFiles(unittest.TestCase):
    folder: Path
    frozen: Frozen

    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.frozen = Frozen(PROGRAM, cls.folder)


def require_avx2():
    if platform.machine() != "x86_64" or " avx2 " not in Path("/proc/cpuinfo").read_text():
        raise unittest.SkipTest("the bundles hold x86-64 code that needs AVX2")


def post(port, route, body):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    with contextlib.closing(connection):
        connection.request("POST", route, json.dumps(body))
        response = connection.getresponse()
        reply = json.load(response)
    assert response.status == 200, reply
    return reply


class Bundles:
    """The tests of one target's bundles."""

    def cases(self, bundle):
        replies = read_json(f"tokens-{self.target}.json")[bundle]
        return [(REQUESTS[model_of(bundle)][kind], reply) for kind, reply in replies.items()]

    @contextlib.contextmanager
    def server(self, bundle):
        command = self.frozen.command("serve", self.target, bundle, "--port", 0, "--parallel", 4)
        environment = self.frozen.environment_for(self.target)
        log = self.folder / "server.log"
        with log.open("wb") as out, subprocess.Popen(command, stderr=out, env=environment) as child:
            try:
                deadline = time.monotonic() + PATIENCE
                while not (found := re.search(r"listening on \S+:(\d+)\s", log.read_text())):
                    self.assertIsNone(child.poll(), log.read_text())
                    self.assertLess(time.monotonic(), deadline)
                    time.sleep(0.02)
                yield int(found[1])
            finally:
                child.terminate()

    def check_completion(self, port, request, reply, start=0, end=NEW_TOKENS):
        """Asks for reply[start:end], and gives how many of the prompt's tokens were reused."""
        body = {"prompt": request["tokens"] + reply[:start], "max_tokens": end - start}
        body |= {"temperature": request["temperature"], "seed": request["seed"]}
        answer = post(port, "/v1/completions", body | {"ignore_eos": True})
        self.assertEqual(answer["usage"]["completion_tokens"], end - start)
        expected = post(port, "/detokenize", {"tokens": reply[start:end]})["content"]
        self.assertEqual(answer["choices"][0]["text"], CONTROL_TOKEN.sub("", expected))
        return answer["usage"]["prompt_tokens_details"]["cached_tokens"]

    def test_each_gives_its_old_tokens(self):
        for bundle in self.frozen.bundles(self.target):
            for request, reply in self.cases(bundle):
                with self.subTest(bundle=bundle, prompt=len(request["tokens"])):
                    got = self.frozen.generate(self.target, bundle, request, "--draft-kind", "none")
                    self.assertEqual(got["tokens"], reply)

    def test_drafting_changes_no_token(self):
        # A step that is queued ahead is taken in place of a round, and the replies are short.
        self.enterContext(mock.patch.dict(self.frozen.environment, MLXCEL_FORCE_SYNC="1"))
        for bundle, drafter in ("mtp", ["--draft-kind", "mtp"]), ("moe", ["--prompt-lookup"]):
            flags, proposed, accepted = [*drafter, "--no-draft-adaptive"], 0, 0
            for request, reply in self.cases(bundle):
                with self.subTest(bundle=bundle, prompt=len(request["tokens"])):
                    got = self.frozen.generate(self.target, bundle, request, *flags)
                    self.assertEqual(got["tokens"], reply)
                    proposed += got["draft"]["proposed"]
                    accepted += got["draft"]["accepted"]
            self.assertTrue(0 < accepted < proposed, f"{bundle}: {accepted} of {proposed}")

    def test_the_edit_counts(self):
        replies = [
            self.frozen.generate(self.target, "gguf", request)["tokens"] == reply
            for request, reply in self.cases("edited")
        ]
        self.assertIn(False, replies)

    def test_concurrent_requests_give_their_old_tokens(self):
        for bundle in self.frozen.bundles(self.target):
            with self.subTest(bundle), self.server(bundle) as port, ThreadPoolExecutor(8) as pool:
                asked = self.cases(bundle) * 2
                for done in [pool.submit(self.check_completion, port, *case) for case in asked]:
                    done.result()

    def test_a_reused_prefix_gives_its_old_tokens(self):
        half = NEW_TOKENS // 2
        for bundle in self.frozen.bundles(self.target):
            with self.subTest(bundle), self.server(bundle) as port:
                cases = [case for case in self.cases(bundle) if len(case[0]["tokens"]) > 128]
                for case in cases:
                    self.check_completion(port, *case, end=half)
                for case in cases:
                    self.assertGreaterEqual(self.check_completion(port, *case, start=half), 128)

    def test_no_compiler_is_within_reach(self):
        found = {part["name"]: part["found"] for part in self.frozen.doctor()["libraries"]}
        self.assertEqual((found["mlxcel-compile"], found["C++ compiler"]), (False, False))


class CpuBundles(Bundles, WithFrozenFiles):
    target = "cpu"

    def setUp(self):
        require_avx2()

    def test_a_row_is_added_to_the_old_csv(self):
        path = Path(shutil.copy(RELEASE / "bench.csv", self.folder))
        old = path.read_bytes()
        workload = ["--prompt-tokens", 20, "-n", 4, "--runs", 1]
        self.frozen.run("bench", "cpu", "gguf", *workload, "--csv", path)
        self.assertTrue(path.read_bytes().startswith(old))
        with path.open(newline="", encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        self.assertEqual([row["prompt_tokens"] for row in rows], ["16", "20"])
        self.assertNotIn(None, [*rows[1], *rows[1].values()])

    def test_a_profile_has_floors_from_bytes_alone_and_a_page_without_code(self) -> None:
        page = self.folder / "page.html"
        for mode in [], ["--prefill"]:
            flags = ["--prompt-tokens", 20, "-n", 4, "--html", page, *mode]
            floors = self.frozen.run("profile", "cpu", "moe", *flags)["floors"]
            self.assertEqual({kernel["flops"] for kernel in floors}, {0})
            self.assertGreater(sum(kernel["floor_microseconds"] for kernel in floors), 0)
            self.assertIn('"code":{}', page.read_text(encoding="utf-8"))


class CudaBundles(Bundles, WithFrozenFiles):
    target = "sm_90"

    @classmethod
    def setUpClass(cls):
        require_avx2()
        super().setUpClass()
        devices = {device["name"]: device["detail"] for device in cls.frozen.doctor()["devices"]}
        if "(sm_90)" not in devices.get("cuda:0", ""):
            raise unittest.SkipTest("the bundles need an sm_90 GPU")


@unittest.skipUnless(COMPILER.exists(), "this build has no compiler")
class Sources(WithFrozenFiles):
    replies = read_json("tokens-cpu.json")["gguf"]

    def run_program(self, *words):
        return self.frozen.result([str(word) for word in words], dict(os.environ))

    def test_the_old_dump_compiles(self):
        dump, bundle = self.folder / "final.mlir", self.folder / "dump.mlxcel"
        text = (RELEASE / "final.mlir").read_text(encoding="utf-8")
        dump.write_text(text.replace("/mlxcel-fixtures", str(self.folder)), encoding="utf-8")
        self.run_program(COMPILER, dump, "--target", "cpu", "-o", bundle)
        for kind, request in REQUESTS["gguf"].items():
            flags = ["--device", "cpu", "-c", CONTEXT, *request_flags(request)]
            got = self.run_program(PROGRAM, "generate", "-m", bundle, *flags)
            self.assertEqual(got["tokens"], self.replies[kind], kind)

    def test_the_old_model_toml_compiles_and_its_settings_count(self):
        model, bundle = shutil.copy(RELEASE / "model.toml", self.folder), self.folder / "t.mlxcel"
        self.run_program(COMPILER, model, "-o", bundle)
        prompt = commas(REQUESTS["gguf"]["seeded"]["tokens"])
        for source in model, bundle:
            got = self.run_program(PROGRAM, "generate", "-m", source, "--token-ids", prompt)
            self.assertEqual(got["tokens"], self.replies["seeded"])


if __name__ == "__main__":
    unittest.main()
