test_specs += {
  'precision': {
    'sources': command_sources + files('suite.c', 'test_autocast.c', 'test_scaling.c'),
    'depends': [oprun],
  },
}
