#include "runtime/plan/Names.h"

#include "runtime/plan/Drafting.h"
#include "runtime/plan/Vision.h"

namespace mlxcel {

std::optional<Entry::Kind> entryKindNamed(std::string_view name) {
  if (name == MainEntry)
    return Entry::Kind::Generate;
  if (name == DraftEntry)
    return Entry::Kind::Draft;
  if (name == DraftContextEntry)
    return Entry::Kind::DraftContext;
  if (name == CutDraftEntry)
    return Entry::Kind::CutDraft;
  if (name == EncodeEntry)
    return Entry::Kind::Encode;
  if (name == PoolEntry)
    return Entry::Kind::Pool;
  return std::nullopt;
}

const char *entryName(Entry::Kind kind) {
  constexpr const char *Names[] = {MainEntry,     DraftEntry, DraftContextEntry,
                                   CutDraftEntry, "settle",   "steer",
                                   EncodeEntry,   PoolEntry,  "admit"};
  return Names[int(kind)];
}

Entry::Port::Role portRoleNamed(std::string_view name) {
  using enum Entry::Port::Role;
  return name == LogitsBuffer           ? Logits
         : name == HiddenBuffer         ? Hidden
         : name == DraftInputBuffer     ? DraftInput
         : name == DraftOutputBuffer    ? DraftOutput
         : name == DraftProposalsBuffer ? DraftProposals
                                        : Other;
}

} // namespace mlxcel
