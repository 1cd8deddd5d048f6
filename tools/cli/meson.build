prefix = get_option('prefix')
cli_sources = files(
  'app.c', 'arguments.c', 'bench.c', 'compute.c', 'console.c', 'dump.c', 'feeds.c', 'machine.c',
  'main.c', 'plugins.c', 'profile.c', 'progress.c', 'run_folder.c', 'train.c',
  'census.c', 'scan.c',
)
cli_defines = [
  '-DOPRUN_VERSION="@0@"'.format(meson.project_version()),
  '-DPROGRAM_FOLDER="@0@"'.format(prefix / get_option('bindir')),
  '-DPLUGIN_FOLDER="@0@"'.format(prefix / plugin_dir),
  '-DGRAPH_FOLDER="@0@"'.format(prefix / graph_dir),
]
