test_specs += {
  'readers': {
    'sources': files(
      'fixture.c', 'suite.c', 'test_convert.c', 'test_formats.c', 'test_shuffle.c',
      'test_synthetic.c', 'test_table.c', 'test_csv.c', 'test_edges.c', 'test_letor.c',
    ),
    'dependencies': [kit_data],
  },
}
