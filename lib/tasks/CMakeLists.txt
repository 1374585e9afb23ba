# Decides a file's task, and encodes its rows for that task. It knows nothing of file formats.
add_library(trainhost_tasks STATIC
  reader.cpp task.cpp fields/convert.cpp fields/layout.cpp
  common/labels.cpp common/large_values.cpp common/named_columns.cpp common/request.cpp common/row_labels.cpp
  encoders/arrays.cpp encoders/blocks.cpp encoders/causal_lm.cpp encoders/encoders.cpp encoders/lists.cpp
  encoders/example_rows.cpp encoders/sft.cpp encoders/stored_rows.cpp encoders/table.cpp encoders/text_classification.cpp)
use_base(trainhost_tasks)
target_link_libraries(trainhost_tasks PUBLIC trainhost_rows trainhost_tokenizer PRIVATE trainhost_cache trainhost_chat)

add_subdirectories(*)
