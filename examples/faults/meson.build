# Built as an outsider would build them, and never installed. A sanitizer would stop each fault
# before the checker saw it.
faulty_options = ['optimization=2', 'debug=true', 'b_sanitize=none']
faulty_examples = []
foreach name : [
  'changed_input', 'corrupting_reader', 'double_free', 'invalid_free', 'kernel_mismatch', 'leak',
  'mismatched_free', 'naive_rank_loss', 'overread', 'overrun', 'racy_cache', 'segfault',
  'unwritten_output', 'use_after_free', 'wrong_xent',
]
  faulty_examples += shared_module(
    name, name + '.c',
    name_prefix: '',
    include_directories: public_include,
    dependencies: libm,
    gnu_symbol_visibility: 'hidden',
    override_options: faulty_options,
  )
endforeach
