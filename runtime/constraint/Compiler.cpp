#include "runtime/constraint/Compiler.h"

#include "runtime/constraint/Format.h"
#include "runtime/constraint/Limits.h"
#include "runtime/constraint/Matcher.h"
#include "runtime/constraint/ReplyGrammar.h"
#include "runtime/text/ChatTemplate.h"
#include "runtime/text/JsonFields.h"
#include "runtime/text/Tokenizer.h"

#include <xgrammar/compiler.h>

#include <mutex>
#include <thread>

namespace mlxcel::constraint {

struct Compiler::Parts {
  xgrammar::GrammarCompiler &compiler() {
    std::call_once(once, [this] {
      if (tokenizer.empty() || tokenizer.eosIds().empty())
        fail("a grammar needs a tokenizer with a token that ends a reply");
      // A token with no text is never allowed.
      std::vector<std::string> pieces(std::min(tokenizer.size(), vocabulary));
      for (int32_t id = 0; id < std::ssize(pieces); ++id)
        if (!tokenizer.isHidden(id))
          pieces[id] = tokenizer.piece(id);
      std::vector<int32_t> endings = tokenizer.eosIds();
      std::erase_if(endings, [&](int32_t id) { return id < 0 || id >= vocabulary; });
      // The other cores are for the replies under way.
      const int threads = std::clamp(int(std::thread::hardware_concurrency()) / 2, 1, 8);
      loaded.emplace(xgrammar::TokenizerInfo(pieces, xgrammar::VocabType::RAW, vocabulary, endings),
                     threads, true, limits::CacheBytes);
    });
    return *loaded;
  }

  const text::Tokenizer &tokenizer;
  int vocabulary;
  std::once_flag once;
  std::optional<xgrammar::GrammarCompiler> loaded;
};

Compiler::Compiler(const text::Tokenizer &tokenizer, int vocabulary)
    : parts(new Parts{tokenizer, vocabulary}) {}

Compiler::~Compiler() = default;

Compiled Compiler::compile(const Constraint &constraint, text::ChatPrompt *chat) const {
  Compiled result;
  text::ReplyFormat plain;
  const Json reply = replyGrammar(constraint, chat ? chat->reply : plain, result.omissions);
  if (reply.is_null())
    return result;
  result.grammar = std::make_shared<Grammar>(
      parts->compiler().CompileStructuralTag(format::document(reply)), chat ? chat->continued : "");
  // Making a matcher fails if the continued text does not fit.
  if (std::ranges::none_of(Matcher(*result.grammar).allowed(), std::identity()))
    fail("no token of this model starts a reply that the constraint allows");
  return result;
}

} // namespace mlxcel::constraint
