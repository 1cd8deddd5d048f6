plugin_specs += {
  'elementwise': {
    'sources': files('clamp.c', 'convert.c', 'ops.c', 'plugin.c', 'reference.c'),
    'isa_sources': files('convert_fast.c', 'fast.c'),
  },
}
