test_specs += {
  'checker': {
    'sources': command_sources + files('findings.c', 'suite.c', 'test_scan.c'),
    'depends': [oprun] + faulty_examples,
  },
}
