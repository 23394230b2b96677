// XGrammar reads only some of a schema's keywords, and only one of `$ref`, `enum`, `anyOf`, `allOf`
// and `type` where there are several. So it gets a schema that says the same in its terms, or says
// more: every value of the new one is valid for the old one.
#pragma once

#include "runtime/support/Json.h"

#include <string>
#include <vector>

namespace mlxcel::constraint {

struct SchemaOptions {
  bool isObject = false;      // As a call's arguments are.
  bool hasRawStrings = false; // With no escapes, as in some syntaxes of calls.
  /// If given, what no grammar can enforce is described here and left out. Otherwise it fails.
  std::vector<std::string> *omissions = nullptr;
};

/// A keyword of ours, for a string that is written without quotes: its least and most length, or
/// -1.
constexpr const char *RawLength = "rawLength";

/// Each of its schemas is `{}`, a `$ref` into its `$defs`, an `anyOf`, an `enum`, or has one
/// `type`. An error says where in `schema` its cause is.
Json simplifySchema(const Json &schema, const SchemaOptions &options = {});

} // namespace mlxcel::constraint
