# Jinja, as transformers sets it up for chat templates.
pkg_check_modules(jinja_libraries REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)

add_library(trainhost_jinja STATIC
  filters.cpp lexer.cpp methods.cpp operators.cpp parser.cpp printing.cpp strings.cpp template.cpp value.cpp)
target_link_libraries(trainhost_jinja PRIVATE PkgConfig::jinja_libraries)
use_base(trainhost_jinja)
