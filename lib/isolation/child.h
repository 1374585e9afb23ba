/* The child's half of an isolated plugin: lib/trainhost/child/libtrainhost_child.so. A process that
 * the host has started calls one of these, once, and exits with the result. */
#pragma once

#include <trainhost/plugin.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Sends the descriptor, then serves one instance on the calling thread until it is destroyed. */
TRAINHOST_EXPORT int trainhost_serve_plugin(const trainhost_plugin* plugin);

/* Tells the host why the plugin could not be loaded. */
TRAINHOST_EXPORT int trainhost_refuse_plugin(const char* message);

#ifdef __cplusplus
}
#endif
