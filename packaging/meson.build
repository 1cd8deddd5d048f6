# oprun.pc finds the prefix from its own place, so that the prefix can be moved. Meson's pkgconfig
# module can do that only from 0.63 on.
pc_dir = get_option('libdir') / 'pkgconfig'
pc_prefix = prefix
if not fs.is_absolute(pc_dir)
  pc_prefix = '${pcfiledir}'
  foreach part : pc_dir.split('/')
    pc_prefix += '/..'
  endforeach
endif

installed = {'prefix': pc_prefix, 'version': meson.project_version()}
folders = {}
foreach name, folder : {
  'bindir': get_option('bindir'), 'includedir': get_option('includedir'),
  'libdir': get_option('libdir'), 'plugindir': plugin_dir, 'graphdir': graph_dir,
}
  installed += {name: '${prefix}' / folder}
  folders += {name: prefix / folder}
endforeach
configure_file(input: 'oprun.pc.in', output: 'oprun.pc', configuration: installed, install_dir: pc_dir)

# With this folder in PKG_CONFIG_PATH, pkg-config prefers this file, which points into the trees.
built = meson.project_build_root()
configure_file(
  input: 'oprun.pc.in',
  output: 'oprun-uninstalled.pc',
  configuration: installed + {
    'prefix': built, 'bindir': built, 'libdir': built, 'plugindir': built / 'plugins',
    'includedir': meson.project_source_root() / 'include',
    'graphdir': meson.project_source_root() / 'graphs',
  },
)

meson.override_dependency('oprun', declare_dependency(dependencies: liboprun_dep, variables: folders))
meson.override_find_program('oprun', oprun)

install_data(
  'completion.bash',
  rename: 'oprun',
  install_dir: get_option('datadir') / 'bash-completion' / 'completions',
)

# The page is made from the command's own --help, so the command must be able to run here.
if not meson.is_cross_build() and get_option('b_sanitize') == 'none'
  custom_target(
    'man_page',
    output: 'oprun.1',
    command: [find_program('python3'), files('man_page.py'), oprun],
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man1',
  )
endif
