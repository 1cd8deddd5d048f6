test_specs += {
  'network': {'sources': command_sources + files('test_network.c'), 'depends': [oprun]},
}
