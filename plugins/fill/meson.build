plugin_specs += {
  'fill': {
    'sources': files('constant.c', 'plugin.c', 'random.c'),
    'isa_sources': files('fast.c'),
  },
}
