"""Only models/ and catalog/ know a model's name, or those of its tensors and its config's keys.

runtime/text is exempt: its tokenizers and reply syntaxes are called after their families.
"""

import re
import unittest
from pathlib import Path

ROOT = Path(__file__).parents[2]
FOLDERS = ["runtime", "ir", "passes", "codegen", "kernels", "driver"]
EXEMPT = ROOT / "runtime/text"
# Of the containers, whatever the model: how experts are spelt one by one, where a multimodal config
# keeps the language model's part, and where a config says how its weights are packed.
QUIRKS = {".experts.", "text_config", "quantization_config", "compression_config"}
QUIRKS |= {"transform_config", "rotation_config", "hadamard_config", "spinquant_config"}
REQUEST_FIELDS = {"output_config"}  # They only look like a config's keys.
COMMENT_OR_STRING = re.compile(r"""//.*|'(?:\\.|[^'\\\n])'|"((?:\\.|[^"\\\n])*)\"""")
TENSOR_OR_KEY = re.compile(
    r"_proj\b|\b(embed_tokens|lm_head|token_embd|self_attn|mlp|blk|ffn_\w+|attn_\w+|ssm_\w+)\b"
    r"|\bmtp[._]|nextn|\w_config$|hidden_(size|layers)|\.experts\."
)


def families():
    registry = (ROOT / "catalog/Families.def").read_text()
    listed = re.findall(r"^FAMILY\(([A-Z][a-z]+)", registry, re.M)
    # As a word, or a word of a name: not in Ollama, GPTQ or graphInstantiate.
    starts = [f"{name}|(?<![A-Za-z])(?:{name.lower()}|{name.upper()})" for name in listed]
    return re.compile(f"(?:{'|'.join(starts)})(?![qQ])")


def names_in(source):
    """Comments may give examples."""
    code = COMMENT_OR_STRING.sub(lambda found: "" if found[0][0] == "/" else found[0], source)
    strings = set(COMMENT_OR_STRING.findall(code)) - QUIRKS - REQUEST_FIELDS
    return sorted({*families().findall(code), *filter(TENSOR_OR_KEY.search, strings)})


class Names(unittest.TestCase):
    def test_the_names_that_the_catalog_keeps_would_be_found(self):
        found = names_in("".join(file.read_text() for file in ROOT.glob("catalog/*.cpp")))
        self.assertLessEqual({"mtp.fc.weight", "dflash_config", ".attn_v.", ".lm_head."}, {*found})
        self.assertEqual(names_in('if (type == "qwen3") // As in Llama.'), ["qwen"])

    def test_no_other_folder_knows_a_models_names(self):
        found = {
            file.relative_to(ROOT).as_posix(): names
            for folder in FOLDERS
            for file in (ROOT / folder).rglob("*")
            if file.suffix in (".h", ".cpp") and EXEMPT not in file.parents
            if (names := names_in(file.read_text(encoding="utf-8")))
        }
        self.assertEqual(found, {})


if __name__ == "__main__":
    unittest.main()
