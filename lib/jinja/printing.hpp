// Values as text: Python's str, repr and json.dumps.
#pragma once

#include "lib/jinja/value.hpp"

namespace trainhost::jinja {

std::string to_text(const Value& value);
std::string to_repr(const Value& value);
/// With the keywords of transformers' filter tojson.
std::string to_json(const Value& value, const Arguments& arguments);

}  // namespace trainhost::jinja
