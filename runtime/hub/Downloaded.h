// The models in the cache that Hugging Face's clients share. No network is involved.
#pragma once

#include "runtime/support/File.h"

#include <optional>
#include <vector>

namespace mlxcel {

struct DownloadedModel {
  std::string name; // "owner/name", or "owner/name:Q4_K_M" for one GGUF of a repository.
  uint64_t bytes = 0;
  Path repository;
  std::vector<Path> shards; // Those of a GGUF, in every snapshot. None for a whole repository.
};

/// By name. Other clients' models are left out, unless they are GGUFs or of a known architecture.
std::vector<DownloadedModel> downloadedModels();

/// The one with this name or, in any letter case, with this in its name. Nothing if there is none,
/// and an `Error` that lists them if there are several.
std::optional<DownloadedModel> findDownloaded(std::string_view part);

/// The same, but a repository's name stands for all its files.
std::optional<DownloadedModel> findToRemove(std::string_view part);

/// Gives the bytes that it frees. A repository goes with its last model.
uint64_t removeDownloaded(const DownloadedModel &model);

} // namespace mlxcel
