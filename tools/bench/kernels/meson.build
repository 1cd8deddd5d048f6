peak_builds = []
foreach isa, flags : isa_flags
  peak_builds += static_library(
    'peak_' + isa, 'peak.c',
    c_args: flags + ['-DKIT_ISA=' + isa],
    include_directories: plugin_include,
  )
endforeach

executable(
  'kernel_bench', files('layers.c', 'main.c', 'onednn.c', 'ours.c'),
  c_args: '-DPLUGIN_FOLDER="@0@"'.format(meson.project_build_root() / 'plugins'),
  include_directories: plugin_include,
  link_with: peak_builds,
  dependencies: [
    core,
    cc.find_library('dnnl', has_headers: 'dnnl.h'),
    dependency('openblas', include_type: 'system'),
    dependency('openmp'),
  ],
)
