/* The whole C ABI of 1.0, from whichever SDK is on the include path. */
#include <trainhost/ext/collective.h>
#include <trainhost/ext/console.h>
#include <trainhost/ext/data.h>
#include <trainhost/ext/fetch.h>
#include <trainhost/ext/holds.h>
#include <trainhost/ext/model.h>
#include <trainhost/ext/optimizer.h>
#include <trainhost/ext/state.h>
#include <trainhost/ext/tensors.h>
#include <trainhost/plugin.h>
