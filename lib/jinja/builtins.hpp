// What a template can do with values. Each function throws an InputError where Python would raise,
// and for what is not implemented.
#pragma once

#include "lib/jinja/value.hpp"

namespace trainhost::jinja {

// operators.cpp

/// Arithmetic, ~, a comparison or `in`.
Value apply_operator(std::string_view name, const Value& left, const Value& right);
/// object[start:stop:step], where none leaves a part out.
Value slice(const Value& object, const Value& start, const Value& stop, const Value& step);

// methods.cpp

/// object.name prefers a method, and object[key] an item. Each falls back on the other.
Value attribute(const Value& object, const std::string& name);
Value item(const Value& object, const Value& key);
Value call_method(const Value& object, const std::string& name, const Arguments& arguments);

// filters.cpp

Value apply_filter(const std::string& name, const Value& value, const Arguments& arguments);
bool apply_test(const std::string& name, const Value& value, const Arguments& arguments);

}  // namespace trainhost::jinja
