/* The whole C ABI, from whichever SDK is on the include path. */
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

#if TRAINHOST_ABI_MINOR >= 1
#include <trainhost/ext/http.h>
#include <trainhost/ext/inference.h>
#include <trainhost/ext/media.h>
#include <trainhost/ext/run.h>
#include <trainhost/ext/tracker.h>
#include <trainhost/ext/training.h>
#endif
