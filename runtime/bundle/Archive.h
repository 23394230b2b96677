// The stored form of plans and of the cache's other records:
//
//   mlxcel KIND VERSION \n DIGEST \n FIELDS
//
// The fields are CBOR maps by name. A reader skips the names that it does not know, and gives those
// that are missing their default, so a new field needs no new version. Archive.cpp lists them.
#pragma once

#include <string>
#include <string_view>

namespace mlxcel {

/// Goes up only if the envelope or the encoding of fields changes.
constexpr int ArchiveVersion = 2;

/// `kind` is one word, which `unarchive` must be given too.
template <typename Record>
std::string archive(std::string_view kind, const Record &record);

/// An `Error` says how the bytes are wrong, and leaves it to the caller to say whose they are.
template <typename Record>
Record unarchive(std::string_view kind, std::string_view bytes);

struct Envelope {
  std::string_view version, fields;
};

std::string sealEnvelope(std::string_view kind, int version, std::string_view fields);
/// Checks the kind and the digest.
Envelope openEnvelope(std::string_view kind, std::string_view bytes);

} // namespace mlxcel
