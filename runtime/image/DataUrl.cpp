#include "runtime/image/DataUrl.h"

#include "runtime/support/Error.h"

#include <openssl/evp.h>

#include <memory>

namespace mlxcel::image {
namespace {

constexpr std::string_view Scheme = "data:", Encoding = ";base64,";

unsigned char *writable(std::string &text, size_t offset) {
  return reinterpret_cast<unsigned char *>(text.data() + offset);
}

const unsigned char *readable(std::string_view text) {
  return reinterpret_cast<const unsigned char *>(text.data());
}

} // namespace

std::string dataUrlOf(std::string_view file) {
  std::string url = fmt::format("{}{}", Scheme, Encoding);
  const size_t start = url.size();
  url.resize(start + (file.size() + 2) / 3 * 4 + 1);
  url.resize(start + EVP_EncodeBlock(writable(url, start), readable(file), int(file.size())));
  return url;
}

std::string fileIn(std::string_view url) {
  const size_t encoding = url.find(Encoding);
  if (!url.starts_with(Scheme) || encoding == url.npos)
    fail("no URL is fetched: send its bytes, as in data:image/png;base64,...");
  const std::string_view text = url.substr(encoding + Encoding.size());
  const std::unique_ptr<EVP_ENCODE_CTX, void (*)(EVP_ENCODE_CTX *)> context(EVP_ENCODE_CTX_new(),
                                                                            EVP_ENCODE_CTX_free);
  EVP_DecodeInit(context.get());
  std::string file(text.size() + 3, 0);
  int most = 0, last = 0;
  if (EVP_DecodeUpdate(context.get(), writable(file, 0), &most, readable(text), int(text.size())) <
          0 ||
      EVP_DecodeFinal(context.get(), writable(file, most), &last) < 0)
    fail("its data is not base64, or is cut off");
  file.resize(most + last);
  return file;
}

} // namespace mlxcel::image
