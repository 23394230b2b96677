"""Tiny EAGLE-3 and DFlash drafters in their published layouts, and what they propose.

DFlash's proposals come from its authors' package, `dflash`. EAGLE-3's equations are written out
here, in float64.
"""

import importlib
from collections.abc import Sequence
from typing import Any

import torch
import transformers

from tests.reference.twin_configs import BASE, Config
from tests.reference.twin_models import distribution, draw

Tensors = dict[str, torch.Tensor]
# A round's drafts, and the logits of each.
Round = tuple[list[int], torch.Tensor]

TARGET = {
    **BASE,
    "model_type": "qwen3",
    "num_hidden_layers": 8,
    "tie_word_embeddings": False,
    "rope_theta": 300.0,
}
ANCHORS = range(2, 24, 3)
CHAIN = 4

EAGLE_LAYER = {
    **BASE,
    "model_type": "llama",
    "num_hidden_layers": 1,
    "head_dim": 12,
    "tie_word_embeddings": False,
    "rope_theta": 200.0,
}
EAGLES: dict[str, Config] = {
    "eagle3": {**EAGLE_LAYER, "architectures": ["LlamaForCausalLM"], "draft_vocab_size": 20},
    "eagle3_specforge": {
        **EAGLE_LAYER,
        "architectures": ["LlamaForCausalLMEagle3"],
        "head_dim": 16,
        "draft_vocab_size": 37,
        "eagle_config": {"eagle_aux_hidden_state_layer_ids": [0, 2, 7]},
        "fc_norm": True,
        "norm_output": True,
    },
    "eagle3_speculators": {
        "architectures": ["Eagle3Speculator"],
        "speculators_model_type": "eagle3",
        "draft_vocab_size": 20,
        "eagle_aux_hidden_state_layer_ids": [1, 3, 4, 6],
        "norm_before_fc": True,
        "norm_before_residual": True,
        "transformer_layer_config": {
            **EAGLE_LAYER,
            "model_type": "qwen3",
            "head_dim": 16,
            "num_hidden_layers": 2,
            "layer_types": ["full_attention", "sliding_attention"],
            "use_sliding_window": True,
            "sliding_window": 7,
        },
    },
}

DFLASH_LAYERS = {
    **BASE,
    "model_type": "qwen3",
    "head_dim": 16,
    "num_target_layers": 8,
    "use_sliding_window": True,
    "sliding_window": 7,
    "rope_parameters": {"rope_type": "default", "rope_theta": 200.0},
}
BLOCK = {"block_size": 8, "mask_token_id": 36, "target_layer_ids": [1, 4, 6]}
DFLASHES: dict[str, Config] = {
    "dflash_sliding": {
        **DFLASH_LAYERS,
        "architectures": ["DFlashDraftModel"],
        "layer_types": ["sliding_attention", "full_attention"],
        "dflash_config": BLOCK,
    },
    "dflash2": {
        **DFLASH_LAYERS,
        "architectures": ["DFlash2DraftModel"],
        "layer_types": ["sliding_attention", "sliding_attention"],
        "is_causal": False,
        "dflash_config": {
            **BLOCK,
            "conv_kernel_size": 2,
            "conv_group_size": 12,
            "selector_rank": 40,
            "selector_top_k": 5,
            "input_embedding_scale": 2.0,
            "output_multiplier": 0.5,
            "final_logit_softcapping": 1.5,
        },
    },
}


def drawn(name: str, shape: list[int]) -> torch.Tensor:
    return draw(name, shape, *distribution(name, shape))


def streams_of(target: Any, tokens: Sequence[int]) -> list[torch.Tensor]:
    """The residual stream as it leaves each layer. transformers gives the last one only normed."""
    streams: list[torch.Tensor] = []
    hooks = [
        layer.register_forward_hook(lambda _module, _inputs, output: streams.append(output[0]))
        for layer in target.model.layers
    ]
    target(torch.tensor([tokens]), use_cache=False)
    for hook in hooks:
        hook.remove()
    return streams


class Eagle3:
    def __init__(self, config: Config, target: Any) -> None:
        self.config = config | config.get("transformer_layer_config", {})
        self.is_speculators = "speculators_model_type" in config
        self.target = target
        self.tensors = {name: drawn(name, shape) for name, shape in self.shapes().items()}
        known = config["draft_vocab_size"]
        if known < self.config["vocab_size"]:
            self.tensors["d2t"] = 1 + torch.arange(known) * 3 // 4

    def taps(self) -> list[int]:
        key, layers = "eagle_aux_hidden_state_layer_ids", len(self.target.model.layers)
        if "eagle_config" in self.config:
            return list(self.config["eagle_config"][key])
        return [entered - 1 for entered in self.config.get(key, [2, layers // 2, layers - 3])]

    def prefix(self, index: int) -> str:
        return f"layers.{index}." if self.is_speculators else "midlayer."

    def shapes(self) -> dict[str, list[int]]:
        config, taps = self.config, len(self.taps())
        hidden, inner, head = config["hidden_size"], config["intermediate_size"], config["head_dim"]
        queries, keys = head * config["num_attention_heads"], head * config["num_key_value_heads"]
        shapes = {
            "fc": [hidden, taps * hidden],
            "norm": [hidden],
            "lm_head": [config["draft_vocab_size"], hidden],
            self.prefix(0) + "hidden_norm": [hidden],
        }
        if self.is_speculators:
            shapes["embed_tokens"] = [config["vocab_size"], hidden]
        if config.get("norm_before_fc"):
            shapes["input_norm"] = [taps * hidden]
        if config.get("fc_norm"):
            shapes |= {f"fc_norm.{tap}": [hidden] for tap in range(taps)}
        for index in range(config["num_hidden_layers"]):
            width = hidden if index else 2 * hidden
            layer = {
                "input_layernorm": [hidden],
                "post_attention_layernorm": [hidden],
                "self_attn.q_proj": [queries, width],
                "self_attn.k_proj": [keys, width],
                "self_attn.v_proj": [keys, width],
                "self_attn.o_proj": [hidden, queries],
                "mlp.gate_proj": [inner, hidden],
                "mlp.up_proj": [inner, hidden],
                "mlp.down_proj": [hidden, inner],
            }
            if config["model_type"] == "qwen3":
                layer |= {"self_attn.q_norm": [head], "self_attn.k_norm": [head]}
            shapes |= {self.prefix(index) + name: shape for name, shape in layer.items()}
        return {f"{name}.weight": shape for name, shape in shapes.items()}

    def linear(self, name: str, x: torch.Tensor) -> torch.Tensor:
        return x @ self.tensors[f"{name}.weight"].double().T

    def norm(self, name: str, x: torch.Tensor) -> torch.Tensor:
        scale = (x.square().mean(-1, keepdim=True) + self.config["rms_norm_eps"]).rsqrt()
        return x * scale * self.tensors[f"{name}.weight"]

    def attention(self, index: int, x: torch.Tensor) -> torch.Tensor:
        config, at = self.config, self.prefix(index) + "self_attn."
        size, positions = config["head_dim"], torch.arange(len(x))
        angles = positions[:, None] * config["rope_theta"] ** (-torch.arange(0.0, size, 2) / size)
        turns = torch.polar(torch.ones_like(angles), angles)

        def heads(name: str) -> torch.Tensor:
            own = self.linear(f"{at}{name}_proj", x).unflatten(-1, (-1, size)).transpose(0, 1)
            if name == "v":
                return own
            if config["model_type"] == "qwen3":
                own = self.norm(f"{at}{name}_norm", own)
            turned = torch.complex(*own.chunk(2, -1)) * turns
            return torch.cat([turned.real, turned.imag], -1)

        behind = positions[:, None] - positions
        seen = behind >= 0
        if "layer_types" in config and config["layer_types"][index] == "sliding_attention":
            seen &= behind < config["sliding_window"]
        mixed = torch.nn.functional.scaled_dot_product_attention(
            heads("q"), heads("k"), heads("v"), seen, enable_gqa=True
        )
        return self.linear(at + "o_proj", mixed.transpose(0, 1).flatten(1))

    def layers(self, tokens: list[int], x: torch.Tensor) -> torch.Tensor:
        table = self.tensors.get("embed_tokens.weight", self.target.model.embed_tokens.weight)
        for index in range(self.config["num_hidden_layers"]):
            at = self.prefix(index)
            if index == 0:
                state = self.norm(at + "hidden_norm", x)
                x = state if self.config.get("norm_before_residual") else x
                embedding = self.norm(at + "input_layernorm", table[tokens].double())
                x = x + self.attention(index, torch.cat([embedding, state], -1))
            else:
                x = x + self.attention(index, self.norm(at + "input_layernorm", x))
            y = self.norm(at + "post_attention_layernorm", x)
            gate = torch.nn.functional.silu(self.linear(at + "mlp.gate_proj", y))
            x = x + self.linear(at + "mlp.down_proj", gate * self.linear(at + "mlp.up_proj", y))
        return x

    def propose(self, text: list[int]) -> Round:
        streams = streams_of(self.target, text[:-1])
        parts = [streams[tap].double() for tap in self.taps()]
        if self.config.get("fc_norm"):
            parts = [self.norm(f"fc_norm.{index}", part) for index, part in enumerate(parts)]
        joined = torch.cat(parts, -1)
        if self.config.get("norm_before_fc"):
            joined = self.norm("input_norm", joined)
        states, drafts, logits = self.linear("fc", joined), list[int](), []
        for _ in range(CHAIN):
            x = self.layers(text[1:] + drafts, states)[-1:]
            normed = self.norm("norm", x)
            logits.append(self.linear("lm_head", normed))
            best = int(logits[-1].argmax())
            drafts.append(best + (int(self.tensors["d2t"][best]) if "d2t" in self.tensors else 0))
            states = torch.cat([states, normed if self.config.get("norm_output") else x])
        return drafts, torch.cat(logits)


class DFlash:
    def __init__(self, config: Config, target: Any) -> None:
        network = getattr(importlib.import_module("dflash"), config["architectures"][0])
        self.network = network(transformers.AutoConfig.for_model(**config)).eval()
        self.block, self.target = config["dflash_config"], target
        self.tensors: Tensors = {}
        for name, tensor in self.network.state_dict().items():
            in_file = name.replace("codebook.weight", "codebook")
            self.tensors[in_file] = tensor.copy_(drawn(in_file, list(tensor.shape)))

    def propose(self, text: list[int]) -> Round:
        streams = streams_of(self.target, text[:-1])
        masks = [self.block["mask_token_id"]] * (self.block["block_size"] - 1)
        block = torch.tensor([text[-1:] + masks])
        seen = torch.cat([streams[tap] for tap in self.block["target_layer_ids"]], -1)
        hidden = self.network(
            position_ids=torch.arange(len(text) - 1 + block.numel())[None],
            noise_embedding=self.target.model.embed_tokens(block)
            * self.block.get("input_embedding_scale", 1),
            target_hidden=seen[None],
        )[:, 1:]
        logits = self.network.compute_logits(hidden, self.target.lm_head)[0]
        if "selector_top_k" not in self.block:
            return logits.argmax(-1).tolist(), logits
        path = self.network.propose(hidden, block[:, 0], self.target.lm_head, temperature=0)[0]
        return path[0].tolist(), logits
