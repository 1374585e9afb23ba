// As much XML as S3's answers need: a few elements with text, and no attributes on them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace trainhost::uploader {

/// What stands between each <tag> and its </tag>, still escaped.
std::vector<std::string_view> xml_elements(std::string_view xml, std::string_view tag);
/// The text of the first such element, or "".
std::string xml_text(std::string_view xml, std::string_view tag);
std::string xml_escaped(std::string_view text);

}  // namespace trainhost::uploader
