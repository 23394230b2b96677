// SmolLM3: Llama, but every few layers one knows nothing of positions.
#include "models/families/Llama.h"

namespace mlxcel::models {
namespace {

class SmolLm3 : public Llama {
public:
  explicit SmolLm3(Scope root) : Llama(std::move(root)) { ropeDefaults.base = 2e6; }

  Attention attentionOf(const Scope &w, int64_t index) const override {
    const Config &config = w.config;
    Attention attention = Llama::attentionOf(w, index);
    // Despite its name, the list has 1 for the layers that do turn.
    const bool turns = config.layerNumber("no_rope_layers")
                           .value_or((index + 1) % config.size("no_rope_layer_interval", 4)) != 0;
    if (!turns)
      attention.rope.reset();
    if (config.has("layer_types") ? isWindowed(config, index, 1)
                                  : !turns && config.flag("use_sliding_window", false))
      attention.window = readWindow(config);
    return attention;
  }
};

} // namespace

const Family SmolLm3Family = Llama::family({.make = make<SmolLm3>});

} // namespace mlxcel::models
