// Where a bucket is and which key opens it: from the options, then the environment, then ~/.aws.
#pragma once

#include <string>
#include <trainhost/plugin.hpp>

namespace trainhost::uploader {

struct S3Account {
  std::string key_id;
  std::string secret;
  std::string session_token;
  std::string region;
  std::string endpoint;  ///< without a closing slash; "" for AWS itself
  std::string ca_bundle;
};

/// Throws InputError if there is no key. Instance roles and single sign-on are never asked.
S3Account find_s3_account(Host host, bool is_google);

/// The URL of a bucket, to which "/" and a key are added.
std::string bucket_url(const S3Account& account, const std::string& bucket);

}  // namespace trainhost::uploader
