test_specs += {
  'onnx': {
    'sources': command_sources + files(
      'suite.c', 'test_batch.c', 'test_conformance.c', 'test_damage.c', 'test_import.c',
    ),
    'dependencies': [onnx_converter],
    'depends': [oprun] + faulty_examples,
  },
}
