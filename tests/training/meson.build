test_specs += {
  'training': {
    'sources': command_sources + files(
      'fixture.c', 'test_accumulation.c', 'test_averaging.c', 'test_pytorch.c', 'test_recipe.c',
    ),
    'depends': [oprun],
  },
}
