add_bundled_plugin(lion SOURCES lion.c PROVIDES optimizer:lion)
