vec_math_builds = []
foreach isa, flags : isa_flags
  vec_math_builds += static_library(
    'vec_math_' + isa, 'vec_math_build.c',
    c_args: flags + ['-DKIT_ISA=' + isa],
    include_directories: plugin_include,
  )
endforeach

test_specs += {
  'element': {'sources': files('test_element.c')},
  'random': {'sources': files('test_random.c')},
  'vec_math': {'sources': files('test_vec_math.c'), 'link_with': vec_math_builds},
}
