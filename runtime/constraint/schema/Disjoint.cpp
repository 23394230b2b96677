#include "runtime/constraint/schema/Disjoint.h"

namespace mlxcel::constraint {
namespace {

/// Looks for a proof, and gives up after a number of steps: schemas may be recursive.
class Search {
public:
  bool fails(const Conjunction &written, const Conjunction &other) {
    if (--stepsLeft < 0)
      return false;
    const type::Set common = written.types() & other.types();
    if (!common)
      return true;
    if (const auto values = written.listedValues())
      return std::ranges::none_of(*values,
                                  [&](const Json &value) { return other.mayAccept(value); });
    if (!(common & ~type::Number) && areApart(Range(written), Range(other)))
      return true;
    if (common == type::Object && differInAMember(written, other))
      return true;
    if (const std::optional<Located> branches = written.openUnion())
      return forAll(*branches,
                    [&](size_t at) { return fails(written.choose(*branches, at), other); });
    if (const std::optional<Located> branches = other.openUnion())
      return forAll(*branches,
                    [&](size_t at) { return fails(written, other.choose(*branches, at)); });
    return false;
  }

private:
  template <typename Holds>
  static bool forAll(const Located &branches, Holds holds) {
    for (size_t at = 0; at < branches->size(); ++at)
      if (!holds(at))
        return false;
    return true;
  }

  static bool areApart(const Range &a, const Range &b) {
    const auto isBelow = [](const Range &low, const Range &high) {
      return low.most < high.least ||
             (low.most == high.least && (low.excludesMost || high.excludesLeast));
    };
    return isBelow(a, b) || isBelow(b, a);
  }

  bool differInAMember(const Conjunction &written, const Conjunction &other) {
    const std::vector<std::string> keys = written.keys();
    if (!writesOtherKeys(written) && !written.openUnion())
      for (const std::string &key : other.requiredKeys())
        if (!std::ranges::count(keys, key))
          return true;
    // A discriminator comes first, since another member could use up the steps.
    for (const bool isListed : {true, false})
      for (const std::string &key : written.requiredKeys())
        if (const Conjunction member = written.member(key);
            member.listedValues().has_value() == isListed && fails(member, other.member(key)))
          return true;
    return false;
  }

  int stepsLeft = 200;
};

} // namespace

bool alwaysFails(const Conjunction &written, const Conjunction &other) {
  return Search().fails(written, other);
}

bool writesOtherKeys(const Conjunction &object) {
  return !object.member({}).isImpossible() &&
         (!object.has("properties") || object.has("additionalProperties"));
}

} // namespace mlxcel::constraint
