test_specs += {
  'optimizers': {
    'sources': command_sources + files('expected.c', 'test_recipes.c', 'test_steps.c'),
    'link_with': [op_harness],
    'depends': [oprun],
  },
}
