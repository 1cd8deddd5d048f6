plugin_specs += {'matmul': {
  'sources': files('fusion.c', 'op.c', 'plugin.c', 'reference.c'),
  'isa_sources': files('fast.c'),
  'link_with': kit_gemm,
}}
