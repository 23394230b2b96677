// A request's images on their way through a template. Each travels as a word in its message's text,
// so it stays in its place whatever is done to fit the messages.
#pragma once

#include "runtime/support/Json.h"
#include "runtime/text/ImageReader.h"
#include "runtime/text/MarkedText.h"

#include <functional>

namespace mlxcel::text {

class RequestImages {
public:
  /// `reader` is null for a model that reads only text.
  explicit RequestImages(ImageReader *reader) : reader(reader) {}

  /// Gives the request's messages with a word for each image part. One that the model cannot have
  /// is an `Error`, except in a tool's result: an agent sends that again with each turn, so there a
  /// remark takes its place.
  Json takeFrom(Json messages);

  /// For the fitted messages, each of whose `content` is a string. Where the template knows images,
  /// they become parts again, so that it lays them out as the model was trained. `tryRender` gives
  /// what it makes of some messages.
  void restoreParts(Json &messages, const std::function<std::string(const Json &)> &tryRender);

  /// Puts what the model reads for each word and mark in the rendered text.
  void putInto(MarkedText &text) const;

private:
  std::string wordFor(const Json &part, std::string_view role, size_t message);

  ImageReader *reader;
  std::string lastRemark;
  size_t opened = 0;
  std::vector<size_t> asParts; // In order.
};

} // namespace mlxcel::text
