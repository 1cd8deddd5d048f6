plugin_specs += {
  'elementwise': {
    'sources': files(
      'broadcast.c', 'clamp.c', 'convert.c', 'fusion.c', 'ops.c', 'plugin.c', 'reference.c',
      'select.c',
    ),
    'isa_sources': files('convert_fast.c', 'fast.c', 'select_fast.c'),
  },
}
