/* Replays a made-up run at the plugin, with no model. trainhost/testing.h lists what else it can.
 */
#include <string.h>
#include <trainhost/testing.h>

int main(void) {
  trainhost_test* test =
      trainhost_test_new(trainhost_plugin_entry(TRAINHOST_ABI_MAJOR, TRAINHOST_ABI_MINOR));
  trainhost_test_set_option(test, "decay", "0.5");
  trainhost_test_start(test);

  trainhost_test_step(test, 4.0);
  trainhost_test_step(test, 2.0);
  TRAINHOST_EXPECT(test, trainhost_test_metric(test, "my_plugin/smoothed_loss") == 3.0);

  /* A new instance goes on from the checkpoint. */
  trainhost_test_save(test);
  trainhost_test_resume(test);
  trainhost_test_step(test, 1.0);
  TRAINHOST_EXPECT(test, trainhost_test_metric(test, "my_plugin/smoothed_loss") == 2.0);

  TRAINHOST_EXPECT(test, trainhost_test_finish(test) == TRAINHOST_OK);
  TRAINHOST_EXPECT(test, strstr(trainhost_test_text(test, "my_plugin/summary"), "ended at 2"));
  trainhost_test_free(test);
  return 0;
}
