"""Installs the build, moves the installation, and uses it from an empty folder."""

import json
import os
import random
import shutil
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

BUILD = Path(os.environ["MLXCEL_BUILD"])
CMAKE = Path(os.environ["CMAKE"])
EXAMPLE = Path(__file__).parents[2] / "docs" / "embedding"
ASK_IN_C = r"""
#include <mlxcel/mlxcel.h>
#include <stdio.h>

int main(int count, char **words) {
  struct MlxcelModel *model = mlxcelOpen(words[1]);
  struct MlxcelCall *call = mlxcelCall(model, words[2], words[count - 1]);
  const char *text;
  int status;
  while ((status = mlxcelRead(call, 1000, &text)) == MLXCEL_WAITING || status == MLXCEL_PART)
    fputs(text, stdout);
  mlxcelClose(model);
  fputs(text, stdout);
  mlxcelEnd(call);
}
"""


def write_model(folder):
    """A one-layer Llama with random weights, whose tokens are the printable ASCII letters."""
    letters = [chr(code) for code in range(33, 127)]
    shapes = {"model.embed_tokens": [len(letters), 64], "lm_head": [len(letters), 64]}
    shapes["model.norm"] = [64]
    for name in ["input_layernorm", "post_attention_layernorm"]:
        shapes[f"model.layers.0.{name}"] = [64]
    for name in [f"self_attn.{x}" for x in "qkvo"] + ["mlp.gate", "mlp.up", "mlp.down"]:
        shapes[f"model.layers.0.{name}_proj"] = [64, 64]
    draw = random.Random(1)
    header, data = {}, b""
    for name, shape in shapes.items():
        values = [draw.gauss(0, 0.3) for _ in range(shape[0] * 64)] if shape[1:] else [1.0] * 64
        offsets = [len(data), len(data) + 4 * len(values)]
        header[f"{name}.weight"] = {"dtype": "F32", "shape": shape, "data_offsets": offsets}
        data += struct.pack(f"<{len(values)}f", *values)
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)

    folder.mkdir()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    config = {
        "model_type": "llama",
        "hidden_size": 64,
        "intermediate_size": 64,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "vocab_size": len(letters),
        "max_position_embeddings": 256,
    }
    tokenizer = {
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
        "decoder": {"type": "ByteLevel"},
        "model": {"type": "BPE", "vocab": {x: i for i, x in enumerate(letters)}, "merges": []},
    }
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "chat_template.jinja").write_text("Q:{{ messages[0].content }}A:")


class Installation(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.root = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.prefix = cls.root / "moved é"
        cls.model = cls.root / "model"
        (cls.root / "empty").mkdir()
        write_model(cls.model)
        cls.call(CMAKE, "--install", BUILD, "--prefix", cls.root / "first")
        (cls.root / "first").rename(cls.prefix)

    @classmethod
    def call(cls, *command, path=os.environ["PATH"]):
        environment = {"PATH": path, "HOME": str(cls.root)}
        result = subprocess.run(
            command, cwd=cls.root / "empty", env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, f"{command}:\n{result.stdout}{result.stderr}"
        return result.stdout

    def answer(self, model):
        flags = ["-m", model, "-p", "Why?", "-n", "64", "--temp", "0"]
        return self.call(self.prefix / "bin/mlxcel-run", *flags, path="/usr/bin:/bin")

    def test_a_checkpoint_and_its_bundle_answer_alike(self):
        bundle = self.root / "model.mlxcel"
        self.call(self.prefix / "bin/mlxcel-compile", self.model, "-o", bundle)
        self.assertEqual(len(self.answer(self.model)), 64 + 1)
        self.assertEqual(self.answer(bundle), self.answer(self.model))

    def test_nothing_links_llvm_cuda_or_the_build_tree(self):
        for file in [*self.prefix.glob("bin/*"), self.prefix / "lib/libmlxcel.so"]:
            libraries = self.call("ldd", file)
            for unwanted in ["libLLVM", "libMLIR", "libcuda", "libnvrtc", "not found", f"{BUILD}/"]:
                self.assertNotIn(unwanted, libraries, file)

    def test_the_embedding_example_answers_as_the_program_does(self):
        build = self.root / "example"
        # A user's program is built by the system's compiler, wherever mlxcel's came from.
        path = "/usr/bin:" + os.environ["PATH"]
        system = shutil.which("c++", path="/usr/bin")
        compiler = f"-DCMAKE_CXX_COMPILER={system or os.environ['CMAKE_CXX_COMPILER']}"
        where = f"-DCMAKE_PREFIX_PATH={self.prefix}"
        self.call(CMAKE, "-S", EXAMPLE, "-B", build, "-G", "Ninja", compiler, where, path=path)
        self.call(CMAKE, "--build", build, path=path)
        shutil.rmtree(self.root / ".cache", ignore_errors=True)  # So it must find the compiler.
        self.assertEqual(self.call(build / "ask", self.model, "Why?"), self.answer(self.model))

    def test_a_c_program_answers_as_the_program_does(self):
        source, program = self.root / "ask.c", self.root / "ask"
        source.write_text(ASK_IN_C)
        include, lib = self.prefix / "include", self.prefix / "lib"
        flags = ["-x", "c", "-std=c99", "-Wpedantic", "-Werror", f"-I{include}", f"-L{lib}"]
        compiler = os.environ["CMAKE_CXX_COMPILER"]
        self.call(compiler, *flags, source, "-lmlxcel", f"-Wl,-rpath,{lib}", "-o", program)
        settings = json.dumps({"model": str(self.model), "parallel": 1})
        body = {"messages": [{"role": "user", "content": "Why?"}], "max_tokens": 64}
        choice = json.loads(self.call(program, settings, "chat", json.dumps(body)))
        self.assertEqual(choice["message"]["content"] + "\n", self.answer(self.model))
        self.assertEqual(self.call(program, settings, "sing", "{}"), "there is no method 'sing'")

    def test_bash_completes_a_flag(self):
        script = """. "$0"; COMP_WORDS=(mlxcel-run bench --prompt-t); COMP_CWORD=2
            $(complete -p mlxcel-run | sed 's/.*-F //') --prompt-t bench; echo ${COMPREPLY[*]}"""
        completions = self.prefix / "share/bash-completion/completions/mlxcel-run"
        self.assertEqual(self.call("bash", "-c", script, completions), "--prompt-tokens\n")

    def test_the_debian_package_declares_its_dependencies(self):
        if not shutil.which("dpkg-shlibdeps") or not CMAKE.is_relative_to("/usr"):
            self.skipTest("needs dpkg-dev, and a build from Debian's packages")
        config = BUILD / "CPackConfig.cmake"
        self.call(CMAKE.with_name("cpack"), "--config", config, "-B", self.root / "package")
        (package,) = self.root.glob("package/mlxcel_*.deb")
        depends = self.call("dpkg-deb", "--field", package, "Depends")
        self.assertRegex(depends, r"g\+\+.*libcurl")
        self.assertNotRegex(depends, "llvm|mlir|cuda")
        self.assertIn("./usr/bin/mlxcel-compile", self.call("dpkg-deb", "--contents", package))


if __name__ == "__main__":
    unittest.main()
