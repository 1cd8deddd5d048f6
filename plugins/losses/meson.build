plugin_specs += {
  'losses': {
    'sources': files('plugin.c', 'reduction.c', 'reference.c'),
    'isa_sources': files('fast.c'),
  },
}
