// The filters, tests, methods and functions that a template may call. Each fails on a name that it
// does not know.
#pragma once

#include "runtime/text/jinja/Value.h"

namespace mlxcel::text::jinja {

Value applyFilter(std::string_view name, const Value &input, const Arguments &arguments);
bool applyTest(std::string_view name, const Value &input, const Arguments &arguments);
Value callMethod(std::string_view name, const Value &object, const Arguments &arguments);
Dict globalFunctions();

} // namespace mlxcel::text::jinja
