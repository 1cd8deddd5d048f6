plugin_specs += {
  'rank_loss': {'sources': files('plugin.c', 'reference.c'), 'isa_sources': files('fast.c')},
}
