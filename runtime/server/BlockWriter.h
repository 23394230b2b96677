#pragma once

#include "runtime/server/ChatReply.h"
#include "runtime/server/ReplyWriter.h"

namespace mlxcel::server {

struct Block {
  enum Kind : uint8_t { Thought, Text, Call } kind;
  std::string name; // Of a call's function.
  std::string text; // Or its arguments.
};

/// For the APIs whose one reply is a list of blocks, each of which ends before the next starts.
class BlockWriter : public ReplyWriter {
protected:
  BlockWriter(HttpResponse &response, bool streams, const ChatShape &shape)
      : ReplyWriter(response, streams), reply(shape) {}

  virtual void open(const Block &block) = 0;
  virtual void extend(const Block &block, std::string_view more) = 0;
  /// `isCut` if the reply was cut short in it.
  virtual void close(const Block &block, bool isCut) = 0;

  bool ranOut() const { return completion.reason == engine::FinishReason::Length; }
  bool wasCut() const { return ranOut() || reply.endsInCall(); }

  ChatReply reply;
  engine::Completion completion; // Once it has finished.

private:
  void addToken(size_t, const engine::TokenEvent &event) final { add(reply.add(event)); }
  void finish(size_t, const engine::Completion &end) final;
  void add(const text::Reply &news);
  void add(Block::Kind kind, std::string_view more, std::string_view name = {});

  std::optional<Block> current;
};

} // namespace mlxcel::server
