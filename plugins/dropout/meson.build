plugin_specs += {
  'dropout': {'sources': files('plugin.c', 'reference.c'), 'isa_sources': files('fast.c')},
}
