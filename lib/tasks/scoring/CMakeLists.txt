add_library(trainhost_scoring STATIC classification.cpp metrics.cpp prediction_table.cpp scorers.cpp task_scorer.cpp)
use_base(trainhost_scoring TORCH)
