#include <trainhost/testing.h>

#include <cmath>
#include <initializer_list>

int main() {
  trainhost_test* test =
      trainhost_test_new(trainhost_plugin_entry(TRAINHOST_ABI_MAJOR, TRAINHOST_ABI_MINOR));
  trainhost_test_set_option(test, "window", "3");
  trainhost_test_start(test);
  for (const double loss : {100.0, 9.0, double{NAN}, 5.0}) trainhost_test_step(test, loss);
  TRAINHOST_EXPECT(test, trainhost_test_metric(test, "median_loss") == 9.0);

  trainhost_test_save(test);
  trainhost_test_resume(test);
  trainhost_test_step(test, 1.0);
  TRAINHOST_EXPECT(test, trainhost_test_metric(test, "median_loss") == 5.0);

  TRAINHOST_EXPECT(test, trainhost_test_finish(test) == TRAINHOST_OK);
  trainhost_test_free(test);
}
