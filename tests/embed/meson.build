test_specs += {
  'embed': {
    'sources': command_sources + files('test_embed.c'),
    'dependencies': [liboprun_dep],
    'depends': [oprun, embed_example],
  },
}
