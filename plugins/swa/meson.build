plugin_specs += {
  'swa': {'sources': files('plugin.c', 'reference.c'), 'isa_sources': files('fast.c')},
}
