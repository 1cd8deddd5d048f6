test_specs += {
  'images': {
    'sources': command_sources + files(
      '../readers/fixture.c', 'suite.c', 'test_catalog.c', 'test_damage.c', 'test_pixels.c',
      'test_training.c',
    ),
    'dependencies': [kit_data],
    'depends': [oprun],
  },
}
