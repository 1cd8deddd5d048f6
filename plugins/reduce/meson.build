plugin_specs += {
  'reduce': {
    'sources': files('magnitude.c', 'norm.c', 'plugin.c', 'softmax.c', 'sum.c'),
    'isa_sources': files('magnitude_fast.c', 'norm_fast.c', 'softmax_fast.c', 'sum_fast.c'),
  },
}
