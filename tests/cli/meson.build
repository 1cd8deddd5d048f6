command_sources = files('command.c')
test_specs += {
  'cli': {
    'sources': command_sources + files('test_cli.c'),
    'dependencies': [kit_data],
    'depends': [oprun] + odd_plugins,
  },
}
