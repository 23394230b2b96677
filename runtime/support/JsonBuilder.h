#pragma once

#include "runtime/support/Error.h"
#include "runtime/support/Json.h"
#include "runtime/support/Text.h"

#include <nlohmann/json.hpp>

#include <cstdlib>
#include <unordered_map>

namespace mlxcel {

/// Receives the parser's events. An object's members are collected first and moved in at its end,
/// because inserting into an ordered object searches it, and copies it as it grows.
class JsonBuilder {
public:
  static constexpr std::string_view FloatTag = "__float__";

  JsonBuilder(std::string_view name, bool taggedFloats) : name(name), taggedFloats(taggedFloats) {}

  /// A subclass that hides some events, to keep a long table out of the tree, passes itself.
  template <typename Receiver>
  static Json parse(std::string_view text, Receiver &&receiver,
                    Json::input_format_t format = Json::input_format_t::json) {
    if (!Json::sax_parse(text, &receiver, format))
      fail("{} is not valid JSON: it holds a kind of value that JSON lacks", receiver.name);
    return std::move(receiver.values.back());
  }

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) { return add(value); }
  bool number_float(double value, const std::string &) { return add(value); }
  bool string(std::string &value) { return add(std::move(value)); }
  bool binary(Json::binary_t &) { return false; }
  bool start_object(size_t) { return open(); }
  bool start_array(size_t) { return open(); }

  bool key(std::string &text) {
    keys.push_back(std::move(text));
    return true;
  }

  bool end_array() {
    Json::array_t array(std::make_move_iterator(values.begin() + starts.back()),
                        std::make_move_iterator(values.end()));
    return close(std::move(array));
  }

  bool end_object() {
    const size_t count = values.size() - starts.back();
    Json::object_t object;
    object.reserve(count);
    std::unordered_map<std::string_view, Json *> members;
    for (size_t back = count; back > 0; --back) {
      const std::string &key = keys.end()[-back];
      Json *&member = members[key];
      if (!member)
        member = &object.emplace_back(key, nullptr).second;
      *member = std::move(values.end()[-back]);
    }
    keys.resize(keys.size() - count);
    if (taggedFloats && count == 1 && object.front().first == FloatTag)
      if (const auto *spelling = object.front().second.get_ptr<const std::string *>())
        return close(std::strtod(spelling->c_str(), nullptr));
    return close(std::move(object));
  }

  bool parse_error(size_t, const std::string &, const std::exception &error) {
    std::string_view reason = error.what(); // "[json.exception.parse_error.101] parse error at..."
    reason.remove_prefix(reason.find("] ") + 2);
    fail("{} is not valid JSON: {}", name, printable(reason));
  }

private:
  bool add(Json value) {
    values.push_back(std::move(value));
    return true;
  }

  bool open() {
    if (starts.size() == MaxJsonDepth)
      fail("{}: JSON is nested more than {} deep", name, MaxJsonDepth);
    starts.push_back(values.size());
    return true;
  }

  bool close(Json container) {
    values.resize(starts.back());
    starts.pop_back();
    return add(std::move(container));
  }

  std::string_view name;
  bool taggedFloats;
  std::vector<Json> values;      // The members of all open containers.
  std::vector<std::string> keys; // Their keys, where they have one.
  std::vector<size_t> starts;    // Where each open container's members begin in `values`.
};

} // namespace mlxcel
