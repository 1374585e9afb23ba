// C++ interfaces between the host and the bundled plugins that it always needs. Both sides are
// built together, so these are no part of the SDK and may change in any release. Exceptions may
// cross.
//
// An interface has an `id` and a `Request`. Its plugin provides "interface:ID", and has:
//   std::unique_ptr<Interface> make(const Interface::Request&);
//   static const void* extension(std::string_view id) { return object_extension<Self, I>(id); }
#pragma once

#include <memory>
#include <trainhost/plugin.hpp>

namespace trainhost {

template <class Interface>
struct ObjectExtension {
  uint32_t struct_size;
  std::unique_ptr<Interface> (*make)(void* self, const typename Interface::Request& request);
};

template <class Plugin, class Interface>
const void* object_extension(std::string_view id) {
  static const ObjectExtension<Interface> table{
      sizeof table, [](void* self, const typename Interface::Request& request) {
        return static_cast<detail::Instance<Plugin>*>(self)->object.make(request);
      }};
  return id == Interface::id ? &table : nullptr;
}

}  // namespace trainhost
