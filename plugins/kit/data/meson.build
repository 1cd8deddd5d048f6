kit_data = declare_dependency(
  link_with: static_library(
    'kit_data',
    files(
      'array.c', 'convert.c', 'lines.c', 'npy.c', 'npy_header.c', 'number.c', 'shuffle.c',
      'source.c', 'table.c',
    ),
    include_directories: plugin_include,
    dependencies: [libm, zlib],
    gnu_symbol_visibility: 'hidden',
  ),
  include_directories: plugin_include,
  dependencies: [libm, zlib],
)
