prefix = get_option('prefix')

graph_sources = declare_dependency(
  link_with: static_library(
    'oprun_sources', 'sources.c',
    c_args: [
      '-DPLUGIN_FOLDER="@0@"'.format(prefix / plugin_dir),
      '-DGRAPH_FOLDER="@0@"'.format(prefix / graph_dir),
    ],
    dependencies: text_compiler,
    gnu_symbol_visibility: 'hidden',
  ),
  dependencies: text_compiler,
)

library_sources = files('flight.c', 'jobs.c', 'open.c', 'plans.c', 'tensors.c')
library_defines = ['-DLIBRARY_FOLDER="@0@"'.format(prefix / get_option('libdir'))]
