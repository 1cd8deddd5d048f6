plugin_specs += {
  'clip': {'sources': files('plugin.c', 'reference.c'), 'isa_sources': files('fast.c')},
}
