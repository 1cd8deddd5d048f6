plugin_specs += {
  'xent': {'sources': files('plugin.c', 'reference.c', 'rows.c'), 'isa_sources': files('fast.c')},
}
