plugin_specs += {
  'layer_norm': {'sources': files('plugin.c', 'reference.c'), 'isa_sources': files('fast.c')},
}
