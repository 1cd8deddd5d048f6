plugin_specs += {'fc': {
  'sources': files('fc.c', 'reference.c'),
  'isa_sources': files('fast.c'),
  'link_with': kit_gemm,
}}
