#include "lib/hub/account.hpp"

#include "base/errors.hpp"
#include "base/text.hpp"
#include "lib/cache/cache.hpp"
#include "lib/http/url.hpp"
#include "lib/tracking/setting.hpp"

namespace trainhost::hub {

bool is_on(const std::string& setting) {
  const std::string word = to_lower(setting);
  return word == "1" || word == "on" || word == "yes" || word == "true";
}

fs::path hf_home() { return path_in("HF_HOME", user_cache_folder() / "huggingface"); }

std::string configured_endpoint(std::string endpoint) {
  const char* origin = endpoint.empty() ? "HF_ENDPOINT" : "endpoint";
  if (endpoint.empty()) endpoint = environment("HF_ENDPOINT");
  while (endpoint.ends_with('/')) endpoint.pop_back();
  if (endpoint.empty()) return "https://huggingface.co";
  if (!http::parse_url(endpoint)) {
    throw input_error("{} is not a URL. Give one such as https://huggingface.co", origin);
  }
  http::check_unambiguous(endpoint, origin);
  return endpoint;
}

std::string find_token() {
  if (is_on(environment("HF_HUB_DISABLE_IMPLICIT_TOKEN"))) return "";
  std::string token = from_environment({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}).value;
  const fs::path file = path_in("HF_TOKEN_PATH", hf_home() / "token");
  if (token.empty() && fs::is_regular_file(file)) token = read_file(file);
  return std::string(trim(token));
}

}  // namespace trainhost::hub
