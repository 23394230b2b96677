"""Tiny models with each kind of tower. What an mmproj file leaves out has its published value."""

from dataclasses import dataclass, field
from typing import Any

Config = dict[str, Any]

SPECIAL = [
    *("<pad>", "<eos>", "<bos>", "<turn>", "<|im_end|>", "<video>"),
    *("<|vision_start|>", "<|image_pad|>", "<|vision_end|>"),
    *("<|image>", "<|image|>", "<image|>"),
    *("<start_of_image>", "<image_soft_token>", "<end_of_image>"),
    *("<image>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>"),
    *(f"<row_{row}_col_{column}>" for row in range(1, 5) for column in range(1, 5)),
    *("<|audio>", "<|audio|>", "<audio|>", "<|video|>"),
]
MERGES = [("Ċ", "Ċ")]  # Two line ends are one token, also where one of them belongs to an image.
VOCABULARY = len(SPECIAL) + 256 + len(MERGES)
ID = {token: index for index, token in enumerate(SPECIAL)}

# As the published ones do, it trims each text, and writes no space before an image.
TEMPLATE = """\
{%- for message in messages -%}
  {{- '<turn>' + message.role + ':' -}}
  {%- if message.content is string -%}
    {{- ' ' + message.content | trim -}}
  {%- else -%}
    {{- '\\n' if message.content[0].type == 'image' else ' ' -}}
    {%- for part in message.content -%}
      {{- 'MARK' if part.type == 'image' else part.text | trim -}}
    {%- endfor -%}
  {%- endif -%}
  {{- '<|im_end|>\\n' -}}
{%- endfor -%}
{{- '<turn>assistant:' if add_generation_prompt -}}
"""


@dataclass
class Twin:
    architecture: str
    config: Config
    mark: str
    processor: str
    image_processor: str
    settings: Config = field(default_factory=dict)  # The image processor's.


TEXT: Config = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 16,
    "max_position_embeddings": 4096,
    "rms_norm_eps": 1e-6,
    "tie_word_embeddings": True,
    "pad_token_id": ID["<pad>"],
    "eos_token_id": ID["<eos>"],
    "bos_token_id": ID["<bos>"],
}
# Like the published towers' heads of 72, these fill no whole number of vectors.
TOWER: Config = {"hidden_size": 24, "intermediate_size": 40, "hidden_act": "gelu_pytorch_tanh"}
SIGLIP: Config = TOWER | {"num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 4}
HALVES: Config = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}


def qwen(kind: str, architecture: str, text: Config, deepstack: list[int]) -> Twin:
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_interleaved": True}
    rope |= text.pop("rope")
    tower = TOWER | {"depth": 3, "num_heads": 2, "patch_size": 8, "out_hidden_size": 32}
    tower |= {"num_position_embeddings": 25, "deepstack_visual_indexes": deepstack}
    config = {
        "model_type": kind,
        "text_config": TEXT | text | {"rope_parameters": rope},
        "vision_config": tower,
        "vision_start_token_id": ID["<|vision_start|>"],
        "image_token_id": ID["<|image_pad|>"],
        "vision_end_token_id": ID["<|vision_end|>"],
        "video_token_id": ID["<video>"],
    }
    size = {"shortest_edge": 1 << 16, "longest_edge": 1 << 24}
    colours = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.5, 0.4, 0.3]}
    return Twin(
        architecture,
        config,
        "<|vision_start|><|image_pad|><|vision_end|>",
        "Qwen3VLProcessor",
        "Qwen2VLImageProcessor",
        colours | {"size": size, "patch_size": 8},
    )


def gemma4(kind: str, name: str, text: Config, tower: Config) -> Twin:
    layers = {
        "num_hidden_layers": 3,
        "layer_types": ["sliding_attention", "full_attention", "full_attention"],
        "sliding_window": 300,
        "global_head_dim": 32,
        "use_bidirectional_attention": "vision",
    }
    config = {
        "model_type": kind,
        "text_config": TEXT | layers | text,
        "vision_config": tower,
        "audio_config": {"audio_embed_dim": 8, "output_proj_dims": 8}
        if "unified" in kind
        else None,
        "boi_token_id": ID["<|image>"],
        "image_token_id": ID["<|image|>"],
        "eoi_token_id": ID["<image|>"],
        "video_token_id": ID["<|video|>"],
        "audio_token_id": ID["<|audio|>"],
    }
    return Twin(
        f"{name}ForConditionalGeneration",
        config,
        "<|image|>",
        f"{name}Processor",
        f"{name}ImageProcessor",
        {"patch_size": 4},
    )


GEMMA4_TOWER: Config = SIGLIP | {
    "head_dim": 12,
    "num_key_value_heads": 2,
    "position_embedding_size": 96,
}
TWINS = {
    "qwen3_5": qwen(
        "qwen3_5",
        "Qwen3_5ForConditionalGeneration",
        {
            "layer_types": ["linear_attention", "full_attention"],
            "full_attention_interval": 2,
            "linear_num_key_heads": 1,
            "linear_num_value_heads": 2,
            "linear_key_head_dim": 16,
            "linear_value_head_dim": 16,
            "rope": {"partial_rotary_factor": 0.75, "mrope_section": [2, 2, 2]},
        },
        [],
    ),
    "qwen3_vl": qwen(
        "qwen3_vl",
        "Qwen3VLForConditionalGeneration",
        {"num_hidden_layers": 3, "rope": {"mrope_section": [4, 2, 2]}},
        [0, 2],
    ),
    "gemma3": Twin(
        "Gemma3ForConditionalGeneration",
        {
            "model_type": "gemma3",
            "text_config": TEXT
            | {
                "num_hidden_layers": 7,
                "sliding_window": 100,
                "query_pre_attn_scalar": 16,
                "rope_scaling": {"rope_type": "linear", "factor": 8.0},
            },
            "vision_config": SIGLIP | {"image_size": 64, "vision_use_head": False},
            "mm_tokens_per_image": 64,
            "boi_token_index": ID["<start_of_image>"],
            "image_token_index": ID["<image_soft_token>"],
            "eoi_token_index": ID["<end_of_image>"],
        },
        "<start_of_image>",
        "Gemma3Processor",
        "Gemma3ImageProcessor",
        HALVES | {"size": {"height": 64, "width": 64}, "image_seq_length": 64},
    ),
    "gemma4_small": gemma4(
        "gemma4",
        "Gemma4",
        {
            "hidden_size_per_layer_input": 8,
            "vocab_size_per_layer_input": VOCABULARY,
            "use_bidirectional_attention": None,
        },
        GEMMA4_TOWER | {"use_clipped_linears": True},
    ),
    "gemma4": gemma4(
        "gemma4", "Gemma4", {"hidden_size_per_layer_input": 0}, GEMMA4_TOWER | {"standardize": True}
    ),
    "gemma4_unified": gemma4(
        "gemma4_unified",
        "Gemma4Unified",
        {},
        {"patch_size": 4, "mm_embed_dim": 32, "output_proj_dims": 32, "mm_posemb_size": 32},
    ),
    "idefics3": Twin(
        "Idefics3ForConditionalGeneration",
        {
            "model_type": "idefics3",
            "text_config": TEXT | {"model_type": "llama", "architectures": ["LlamaForCausalLM"]},
            "vision_config": SIGLIP | {"image_size": 24},
            "scale_factor": 2,
            "image_token_id": ID["<image>"],
            "pad_token_id": ID["<pad>"],
        },
        "<image>",
        "Idefics3Processor",
        "Idefics3ImageProcessor",
        HALVES | {"size": {"longest_edge": 72}, "max_image_size": {"longest_edge": 24}},
    ),
}
