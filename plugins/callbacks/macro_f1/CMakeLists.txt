add_bundled_plugin(macro_f1 SOURCES macro_f1.cpp)
