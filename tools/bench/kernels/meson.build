executable(
  'kernel_bench', files('layers.c', 'main.c', 'onednn.c', 'ours.c'),
  c_args: '-DPLUGIN_FOLDER="@0@"'.format(meson.project_build_root() / 'plugins'),
  include_directories: plugin_include,
  link_with: cli_peak_loops,
  dependencies: [
    core,
    cc.find_library('dnnl', has_headers: 'dnnl.h'),
    dependency('openblas', include_type: 'system'),
    dependency('openmp'),
  ],
)
