plugin_specs += {'fc': {
  'sources': files('fc.c', 'fusion.c', 'reference.c'),
  'isa_sources': files('fast.c'),
  'link_with': kit_gemm,
}}
