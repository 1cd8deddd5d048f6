plugin_specs += {
  'sgd': {'sources': files('plugin.c', 'reference.c'), 'isa_sources': files('fast.c')},
}
