// Where a bucket is and which key opens it: from the options, then the environment, then ~/.aws.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <trainhost/plugin.hpp>

#include "base/errors.hpp"
#include "base/files.hpp"
#include "lib/http/client.hpp"
#include "lib/http/url.hpp"
#include "lib/tracking/setting.hpp"

namespace trainhost::uploader {

struct S3Account {
  std::string key_id;
  std::string secret;
  std::string session_token;
  std::string region;
  std::string endpoint;  ///< without a closing slash; "" for AWS itself
  std::string ca_bundle;
};

inline std::string first_set(std::initializer_list<std::string> values) {
  const auto* found = std::ranges::find_if_not(values, &std::string::empty);
  return found == values.end() ? "" : *found;
}

inline bool is_host_label(std::string_view text) {
  return !text.empty() &&
         text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string_view::npos;
}

struct Profile {
  std::string name;

  std::string operator[](std::string_view key) const {
    const auto in_file = [&](const char* variable, const char* file, const std::string& section) {
      return from_ini_file(path_in(variable, home_folder() / ".aws" / file), section, key).value;
    };
    return first_set({in_file("AWS_SHARED_CREDENTIALS_FILE", "credentials", name),
                      in_file("AWS_CONFIG_FILE", "config", "profile " + name),
                      name == "default" ? in_file("AWS_CONFIG_FILE", "config", name) : ""});
  }
};

/// A key's parts come from one place: halves of two keys would give a confusing 403.
inline S3Account find_key(Host host, const Profile& profile, bool is_google) {
  struct Source {
    const char* names;
    S3Account key;
  };
  std::vector<Source> sources = {
      {"the options access_key_id and secret_access_key",
       {host.option("access_key_id").text_or(""), host.option("secret_access_key").text_or("")}}};
  if (is_google) {
    sources.push_back({"GS_ACCESS_KEY_ID and GS_SECRET_ACCESS_KEY",
                       {environment("GS_ACCESS_KEY_ID"), environment("GS_SECRET_ACCESS_KEY")}});
  }
  if (!host.option("profile").is_set()) {
    sources.push_back({"AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
                       {environment("AWS_ACCESS_KEY_ID"), environment("AWS_SECRET_ACCESS_KEY"),
                        environment("AWS_SESSION_TOKEN")}});
  }
  sources.push_back({"the AWS profile's aws_access_key_id and aws_secret_access_key",
                     {profile["aws_access_key_id"], profile["aws_secret_access_key"],
                      profile["aws_session_token"]}});
  for (const auto& [names, key] : sources) {
    if (key.key_id.empty() != key.secret.empty()) {
      throw input_error("only one of {} is set. Set both", names);
    }
    http::check_header_value(key.key_id + key.secret + key.session_token, "the access key");
    if (!key.key_id.empty()) return key;
  }
  if (profile.name != "default") {
    throw input_error(
        "the AWS profile {:?} has no key in ~/.aws/credentials or ~/.aws/config. Check its name; "
        "roles and single sign-on are not supported",
        profile.name);
  }
  throw InputError(
      is_google
          ? "there is no key for gs://. Set GS_ACCESS_KEY_ID and GS_SECRET_ACCESS_KEY to a "
            "Cloud Storage HMAC key; service account files are not supported"
          : "there is no key for s3://. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or "
            "put a key in ~/.aws/credentials. Instance roles and single sign-on are not "
            "supported, but `aws configure export-credentials --format env` makes a key of them");
}

/// Throws InputError if there is no key. Instance roles and single sign-on are never asked.
inline S3Account find_s3_account(Host host, bool is_google) {
  const Profile profile{
      host.option("profile").text_or(first_set({environment("AWS_PROFILE"), "default"}))};
  S3Account account = find_key(host, profile, is_google);
  account.region = host.option("region").text_or(
      is_google ? "auto"
                : first_set({environment("AWS_REGION"), environment("AWS_DEFAULT_REGION"),
                             profile["region"], "us-east-1"}));
  account.endpoint =
      host.option("endpoint")
          .text_or(is_google
                       ? "https://storage.googleapis.com"
                       : first_set({environment("AWS_ENDPOINT_URL_S3"),
                                    environment("AWS_ENDPOINT_URL"), profile["endpoint_url"]}));
  account.ca_bundle = first_set({environment("AWS_CA_BUNDLE"), profile["ca_bundle"]});

  std::string& endpoint = account.endpoint;
  if (!endpoint.empty() && (!http::parse_url(endpoint) || http::redact(endpoint) != endpoint)) {
    throw input_error("the endpoint {} must look like https://host or http://host:9000",
                      http::redact(endpoint));
  }
  endpoint.resize(endpoint.find_last_not_of('/') + 1);
  if (account.region.empty() || account.region.find_first_of(":/ ") != std::string::npos) {
    throw input_error("{:?} is no region; one looks like us-east-1", account.region);
  }
  return account;
}

/// The URL of a bucket, to which "/" and a key are added.
inline std::string bucket_url(const S3Account& account, const std::string& bucket) {
  if (!account.endpoint.empty()) return account.endpoint + "/" + http::escape(bucket);
  if (!is_host_label(account.region)) {
    throw input_error("{:?} is no AWS region; one looks like us-east-1", account.region);
  }
  const std::string host = fmt::format("s3.{}.amazonaws.com{}", account.region,
                                       account.region.starts_with("cn-") ? ".cn" : "");
  // AWS's certificate does not cover a bucket name with a dot.
  return is_host_label(bucket) ? fmt::format("https://{}.{}", bucket, host)
                               : fmt::format("https://{}/{}", host, http::escape(bucket));
}

}  // namespace trainhost::uploader
