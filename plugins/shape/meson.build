plugin_specs += {
  'shape': {
    'sources': files('concat.c', 'permute.c', 'plugin.c', 'views.c'),
    'isa_sources': files('permute_fast.c'),
  },
}
