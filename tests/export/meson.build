test_specs += {
  'export': {
    'sources': command_sources + files('test_export.c'),
    'dependencies': [kit_data, onnx_converter],
    'depends': [oprun] + faulty_examples,
  },
}
