# Conversations and the other rows of supervised fine-tuning, as tokens with labels.
add_library(trainhost_chat STATIC chat_format.cpp examples.cpp messages.cpp packing.cpp)
use_base(trainhost_chat)
target_link_libraries(trainhost_chat PUBLIC trainhost_jinja trainhost_tokenizer PRIVATE Crc32c::crc32c)
