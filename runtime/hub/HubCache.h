#pragma once

#include "runtime/hub/HubReference.h"
#include "runtime/support/File.h"

namespace mlxcel {

enum class Wanted {
  Tokenizer, // No safetensors, and only a GGUF's first shard.
  Drafter,   // Weights in a format that cannot be read are refused before they are fetched.
  Model,     // So are those of an unknown architecture.
};

/// The checkpoint's folder or GGUF in the cache that Hugging Face's clients share. Downloads what
/// is missing; when nothing is, the network is not touched.
Path fetchFromHub(const HubReference &reference, Wanted wanted);

/// The same for a model, but it asks the hub for the latest commit.
Path pullFromHub(const HubReference &reference);

/// One commit of a repository, in that cache.
struct Snapshot {
  /// That in which a file lies, if it lies in one.
  static std::optional<Snapshot> around(const Path &file);

  /// What the hub has, be it here or not. Empty if another client made the snapshot.
  std::set<std::string> listedFiles() const;
  /// Downloads one of its files, unless that is here.
  void complete(const Path &file) const;

  Path root;
  HubReference reference;
};

} // namespace mlxcel
