plugin_specs += {
  'metrics': {'sources': files('plugin.c', 'reference.c'), 'isa_sources': files('fast.c')},
}
