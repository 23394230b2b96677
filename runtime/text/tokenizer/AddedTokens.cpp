#include "runtime/text/tokenizer/AddedTokens.h"

#include "runtime/support/Error.h"
#include "runtime/text/Utf8.h"

#include <utf8proc.h>

namespace mlxcel::text {
namespace {

uint64_t edge(uint32_t node, char byte) {
  return static_cast<uint64_t>(node) << 8 | static_cast<uint8_t>(byte);
}

char32_t codeAt(std::string_view text, size_t at) { return readUtf8(text.substr(at)).code; }

bool isWordCharacter(char32_t code) {
  utf8proc_category_t category = utf8proc_category(code);
  return code == '_' || (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL);
}

bool isWholeWord(std::string_view text, size_t begin, size_t end) {
  return (begin == 0 || !isWordCharacter(codeAt(text, previousUtf8(text, begin)))) &&
         (end == text.size() || !isWordCharacter(codeAt(text, end)));
}

} // namespace

void AddedTokens::add(const AddedToken &token) {
  if (token.text.size() > MaxTokenBytes)
    fail("added token {} is longer than {} bytes", token.id, MaxTokenBytes);
  if (token.text.empty())
    return;
  uint32_t node = 0;
  for (char byte : token.text) {
    auto [found, isNew] = edges.try_emplace(edge(node, byte), tokenAtNode.size());
    if (isNew)
      tokenAtNode.push_back(-1);
    node = found->second;
  }
  tokenAtNode[node] = static_cast<int32_t>(tokens.size());
  firstBytes.set(static_cast<uint8_t>(token.text[0]));
  tokens.push_back(token);
}

uint32_t AddedTokens::child(uint32_t node, char byte) const {
  auto found = edges.find(edge(node, byte));
  return found == edges.end() ? 0 : found->second;
}

const AddedToken *AddedTokens::find(std::string_view text) const {
  const AddedToken *token = longestAt(text, 0, nullptr);
  return token && token->text == text ? token : nullptr;
}

const AddedToken *AddedTokens::longestAt(std::string_view text, size_t begin,
                                         const MarkedText *marks) const {
  const AddedToken *longest = nullptr;
  uint32_t node = 0;
  for (size_t end = begin + 1; end <= text.size(); ++end) {
    node = child(node, text[end - 1]);
    if (!node)
      break;
    if (tokenAtNode[node] < 0)
      continue;
    const AddedToken &token = tokens[tokenAtNode[node]];
    bool isForged = token.isControl && marks && marks->touchesRequest(begin, end);
    if (!isForged && (!token.singleWord || isWholeWord(text, begin, end)))
      longest = &token;
  }
  return longest;
}

void AddedTokens::split(std::string_view text, const MarkedText *marks, std::vector<int32_t> &ids,
                        const std::function<void(std::string_view)> &plain) const {
  size_t done = 0;
  for (size_t at = 0; at < text.size() && !tokens.empty();) {
    bool mayStart = firstBytes[static_cast<uint8_t>(text[at])];
    const AddedToken *token = mayStart ? longestAt(text, at, marks) : nullptr;
    if (!token) {
      ++at;
      continue;
    }
    size_t begin = at;
    while (token->stripsLeft && begin > done &&
           isWhiteSpace(codeAt(text, previousUtf8(text, begin))))
      begin = previousUtf8(text, begin);
    at += token->text.size();
    while (token->stripsRight && at < text.size() && isWhiteSpace(codeAt(text, at)))
      at += readUtf8(text.substr(at)).size;
    if (begin > done)
      plain(text.substr(done, begin - done));
    ids.push_back(token->id);
    done = at;
  }
  if (done < text.size())
    plain(text.substr(done));
}

} // namespace mlxcel::text
