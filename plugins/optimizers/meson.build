plugin_specs += {
  'optimizers': {
    'sources': files('ops.c', 'pass.c', 'plugin.c', 'reference.c'),
    'isa_sources': files('fast.c'),
  },
}
