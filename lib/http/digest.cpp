#include "lib/http/digest.hpp"

#include <fmt/format.h>
#include <openssl/evp.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <trainhost/cpp/error.hpp>

namespace trainhost::http {
namespace {

unsigned char* unsigned_bytes(std::string& text) {
  return reinterpret_cast<unsigned char*>(text.data());
}

}  // namespace

Digest::Digest(Kind kind) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  const EVP_MD* method = kind == Kind::md5    ? EVP_md5()
                         : kind == Kind::sha1 ? EVP_sha1()
                                              : EVP_sha256();
  if (!context_ || EVP_DigestInit_ex(context_.get(), method, nullptr) != 1) {
    throw Error(fmt::format("this OpenSSL does not offer {}", EVP_MD_get0_name(method)));
  }
}

Digest& Digest::add(std::string_view bytes) {
  EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
  return *this;
}

Digest& Digest::add(const FileRange& file, const Cancellation* cancellation) {
  std::string buffer(std::min<uint64_t>(file.size, 1 << 20), '\0');
  for (uint64_t done = 0; done < file.size;) {
    if (cancellation != nullptr && cancellation->cancelled()) throw Error("cancelled");
    const size_t wanted = std::min<uint64_t>(buffer.size(), file.size - done);
    const ssize_t got = ::pread(file.descriptor, buffer.data(), wanted, file.offset + done);
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) throw_system_error("read", "the file to send");
    if (got == 0) throw Error("the file to send ended early");
    add(std::string_view(buffer.data(), got));
    done += got;
  }
  return *this;
}

std::string Digest::finish() {
  std::string digest(EVP_MAX_MD_SIZE, '\0');
  unsigned size = 0;
  EVP_DigestFinal_ex(context_.get(), unsigned_bytes(digest), &size);
  digest.resize(size);
  return digest;
}

std::string hex(std::string_view bytes) {
  std::string text;
  for (const unsigned char byte : bytes) text += fmt::format("{:02x}", byte);
  return text;
}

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
