// The cache that Hugging Face's clients share has a folder for each repository:
//
// models--OWNER--NAME/
//   blobs/HASH              a file's contents; HASH.incomplete while it downloads
//   snapshots/COMMIT/FILE   a link to its blob
//   refs/REVISION           the commit
//   .listings/COMMIT        our addition: the commit's files, to tell a whole snapshot from a part
#pragma once

#include "runtime/support/File.h"

#include <optional>

namespace mlxcel {

constexpr const char *ListingsFolder = ".listings";

Path hubCacheFolder();
/// For "owner/name".
Path repositoryFolder(const std::string &repository);
/// The other way round. Nothing for any other folder.
std::optional<std::string> repositoryIn(const Path &folder);

} // namespace mlxcel
