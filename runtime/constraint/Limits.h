// They keep a grammar's compilation to seconds. docs/constraints.md states each.
#pragma once

#include <cstddef>

namespace mlxcel::constraint::limits {

/// Of one schema, with each `allOf` and each reference to it worked out.
constexpr size_t SchemaValues = 5000;
constexpr int SchemaDepth = 100;
constexpr size_t Choices = 5000;          // In all of a schema's `enum`s.
constexpr size_t Branches = 1000;         // Of one `anyOf` or `oneOf`.
constexpr size_t SourceBytes = 256 << 10; // Of a grammar or a regular expression.
constexpr int Nesting = 200;              // Of its brackets.
/// How many letters and classes a pattern has, with each `{n}` written out.
constexpr size_t PatternSize = 20'000;
/// A raw string has no escapes, so its length is counted by a pattern, which is slow to compile.
constexpr int RawStringLength = 64;
/// A JSON string with a `maxLength` can hold no escape. One this long is a file's text, and needs
/// line ends more than it needs the bound.
constexpr int CountedLength = 8192;
constexpr size_t CacheBytes = 256 << 20;

} // namespace mlxcel::constraint::limits
