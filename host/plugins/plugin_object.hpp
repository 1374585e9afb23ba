// The host's side of base/interfaces/.
#pragma once

#include "base/interfaces/object.hpp"
#include "host/plugins/finder.hpp"
#include "host/plugins/plugin_set.hpp"

namespace trainhost {

/// An object of the bundled plugin that implements the interface.
template <class Interface>
class PluginObject {
 public:
  PluginObject(PluginSet& plugins, const typename Interface::Request& request) {
    const Library* library = Finder::provider("interface", Interface::id, {});
    if (library == nullptr) throw Error("a bundled plugin is missing. Install trainhost again");
    instance_ = plugins.create({library->id(), library, Json::object()});
    using Table = ObjectExtension<Interface>;
    object_ =
        instance_->require<Table>(Interface::id, sizeof(Table)).make(instance_->self(), request);
  }

  Interface& operator*() const { return *object_; }
  Interface* operator->() const { return object_.get(); }

 private:
  std::unique_ptr<Instance> instance_;
  std::unique_ptr<Interface> object_;
};

}  // namespace trainhost
