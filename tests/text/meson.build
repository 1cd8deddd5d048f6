test_specs += {
  'text': {
    'sources': files(
      'fixture.c', 'test_bundled.c', 'test_dump.c', 'test_errors.c', 'test_language.c',
      'test_options.c', 'test_robust.c', 'test_submodel.c',
    ),
    'dependencies': [text_compiler, declare_dependency(link_args: '-Wl,--wrap=calloc')],
  },
}
