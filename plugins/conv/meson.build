plugin_specs += {'conv': {
  'sources': files(
    'bands.c', 'choice.c', 'conv.c', 'fusion.c', 'geometry.c', 'narrow.c', 'reference.c',
  ),
  'isa_sources': files(
    'fast_pixels.c', 'fast_weights.c', 'narrow_pixels.c', 'narrow_weights.c', 'pixels.c',
    'winograd_pixels.c', 'winograd_transforms.c', 'winograd_weights.c',
  ),
  'link_with': kit_gemm,
}}
