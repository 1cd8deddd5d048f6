project('my_op', 'c', default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized'])

oprun = dependency('oprun')

# A plugin uses oprun's headers and links to none of its code. Once installed, it always loads.
plugin = shared_module(
  'my_op', 'my_op.c',
  name_prefix: '',
  dependencies: [
    oprun.partial_dependency(compile_args: true, includes: true),
    meson.get_compiler('c').find_library('m'),
  ],
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: oprun.get_variable('plugindir'),
)

command = find_program('oprun', dirs: oprun.get_variable('bindir'))
test('verify', command, args: ['verify', plugin])
