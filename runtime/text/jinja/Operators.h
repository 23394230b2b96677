// Python's operators and containers.
#pragma once

#include "runtime/text/jinja/Value.h"

namespace mlxcel::text::jinja {

/// `symbol` is arithmetic, `~`, a comparison, `in` or `not in`.
Value applyOperator(std::string_view symbol, const Value &left, const Value &right);
bool isLess(const Value &left, const Value &right);

/// Both `object[key]` and `object.key`. Undefined when absent.
Value getItem(const Value &object, const Value &key);
Value getSlice(const Value &object, const Value &start, const Value &stop, const Value &step);

/// What a `for` visits: the items of a list, the keys of a dict, the characters of a string.
Value toList(const Value &value);
/// A dict's members, as a list of pairs.
Value itemsOf(const Value &dict);
int64_t lengthOf(const Value &value);

} // namespace mlxcel::text::jinja
