core_dependencies = [
  dependency('libuv', include_type: 'system'),
  dependency('libxxhash', include_type: 'system'),
  dependency('threads'),
  cc.find_library('dl', required: false),
  jansson,
  libm,
]

core_library = static_library(
  'oprun_core',
  files(
    'train/recipe.c',
  ),
  include_directories: [public_include, root_include],
  dependencies: core_dependencies,
  gnu_symbol_visibility: 'hidden',
)

core = declare_dependency(
  link_with: core_library,
  include_directories: [public_include, root_include],
  dependencies: core_dependencies,
)
