# The examples as a project of their own, on an installed oprun or on subprojects/oprun:
#     meson setup build && meson compile -C build && meson test -C build
project(
  'oprun-examples', 'c',
  default_options: ['c_std=c11', 'warning_level=3', 'buildtype=debugoptimized'],
)

oprun = dependency('oprun', allow_fallback: true)
command = find_program('oprun', dirs: oprun.get_variable('bindir'))
for_plugins = [
  oprun.partial_dependency(compile_args: true, includes: true),
  meson.get_compiler('c').find_library('m'),
]
openblas = dependency('openblas', include_type: 'system', required: false, disabler: true)

foreach name, libraries : {
  'cblas_fc': [openblas], 'mul_add': [], 'pinball': [], 'spirals': [], 'zeros': [],
}
  plugin = shared_module(
    name, 'plugins' / name + '.c',
    name_prefix: '',
    dependencies: for_plugins + libraries,
    gnu_symbol_visibility: 'hidden',
  )
  test(name, command, args: ['verify', plugin], timeout: 300)
endforeach

# uv.h needs more of libc than strict C11 shows.
executable('train', 'embed/train.c', c_args: '-D_GNU_SOURCE', dependencies: [oprun, dependency('libuv')])
