#include "lib/http/digest.hpp"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <boost/algorithm/hex.hpp>
#include <memory>
#include <trainhost/cpp/error.hpp>

namespace trainhost::http {
namespace {

unsigned char* unsigned_bytes(std::string& text) {
  return reinterpret_cast<unsigned char*>(text.data());
}

}  // namespace

std::string digest(const char* algorithm, std::string_view bytes, const FileRange& file,
                   const std::stop_token& stop) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(),
                                                                        EVP_MD_CTX_free);
  if (!context || EVP_DigestInit(context.get(), EVP_get_digestbyname(algorithm)) != 1) {
    throw Error(fmt::format("this OpenSSL does not offer {}", algorithm));
  }
  const auto update = [&](std::string_view chunk) {
    EVP_DigestUpdate(context.get(), chunk.data(), chunk.size());
  };
  update(bytes);
  file.read(update, stop);
  std::string hash(EVP_MD_CTX_get_size(context.get()), '\0');
  EVP_DigestFinal(context.get(), unsigned_bytes(hash), nullptr);
  return hash;
}

std::string hex(std::string_view bytes) { return boost::algorithm::hex_lower(std::string(bytes)); }

std::string base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
  text.resize(EVP_EncodeBlock(unsigned_bytes(text),
                              reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size()));
  return text;
}

std::string from_base64(std::string text) {
  text.erase(text.find_last_not_of('=') + 1);
  const size_t size = text.size() * 3 / 4;
  text.resize((text.size() + 3) / 4 * 4, '=');
  std::string bytes(text.size(), '\0');
  const int decoded = EVP_DecodeBlock(unsigned_bytes(bytes), unsigned_bytes(text), text.size());
  bytes.resize(decoded < 0 ? 0 : size);
  return bytes;
}

}  // namespace trainhost::http
