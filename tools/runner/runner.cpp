// trainhost-runner LIBRARY: the process of an isolated plugin. The host starts it.
#include <exception>

#include "host/plugins/library.hpp"
#include "lib/isolation/child.h"

int main(int argc, char** argv) {
  const trainhost::Library* library = nullptr;
  try {
    library = &trainhost::Library::load(argc == 2 ? argv[1] : "");
  } catch (const std::exception& error) {
    return trainhost_refuse_plugin(error.what());
  }
  return trainhost_serve_plugin(&library->plugin);
}
