// The hashes and encodings that web services ask for.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "lib/http/client.hpp"

struct evp_md_ctx_st;

namespace trainhost::http {

class Digest {
 public:
  enum class Kind { md5, sha1, sha256 };
  explicit Digest(Kind kind);

  Digest& add(std::string_view bytes);
  /// Reads in small pieces. Throws Error if the file is short, or when cancelled.
  Digest& add(const FileRange& file, const Cancellation* cancellation = nullptr);
  /// The raw bytes. Call it once.
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

std::string hex(std::string_view bytes);
std::string base64(std::string_view bytes);
/// With or without padding; "" if it is no base64.
std::string from_base64(std::string text);

}  // namespace trainhost::http
