#include "plugins/callbacks/uploader/store.hpp"

#include <boost/algorithm/string/replace.hpp>

#include "base/errors.hpp"
#include "lib/http/url.hpp"

namespace trainhost::uploader {

std::optional<std::string> Store::read_text(const std::string& key) {
  constexpr size_t max_bytes = size_t{16} << 20;
  std::string text;
  read(key, [&](std::string_view piece) {
    if (text.size() + piece.size() > max_bytes) {
      throw InputError(key + " is larger than 16 MiB, so trainhost did not write it");
    }
    text += piece;
  });
  // Some PUT receivers answer any GET with an empty success.
  return text.empty() ? std::nullopt : std::optional(std::move(text));
}

std::string without_closing_slash(std::string location) {
  while (location.size() > 1 && location.ends_with('/') && !location.ends_with("//")) {
    location.pop_back();
  }
  return location;
}

std::string upload_location(Host host) {
  constexpr const char* placeholder = "{run_name}";
  std::string location = without_closing_slash(host.option("to").text_or(""));
  if (location.find(placeholder) == std::string::npos) return location;
  const std::string name =
      host.argument("run_name").text_or(fs::path(host.argument("output_dir").text()).filename());
  if (name == "." || name == ".." || name.find('/') != std::string::npos)
    throw input_error("the run's name {:?} cannot be a folder's. Set another run_name", name);
  const bool is_url = location.starts_with("http://") || location.starts_with("https://") ||
                      location.starts_with("file://");
  boost::replace_all(location, placeholder, is_url ? http::escape(name) : name);
  return location;
}

std::unique_ptr<Store> open_store(const std::string& location, Host host,
                                  const RequestLimits& limits) {
  const size_t scheme_end = location.find("://");
  const std::string scheme = location.substr(0, scheme_end);
  if (scheme_end == std::string::npos || scheme == "file") return open_folder_store(location, host);
  if (scheme == "http" || scheme == "https") return open_http_store(location, host, limits);
  if (scheme == "s3") return open_s3_store(location, host, limits);
  if (scheme == "gs") return open_google_store(location, host, limits);
  if (scheme == "az") return open_azure_store(location, host, limits);
  throw input_error(
      "cannot use {}: name a folder, or a URL that starts with s3://, gs://, az://, https://, "
      "http:// or file://",
      http::redact(location));
}

}  // namespace trainhost::uploader
