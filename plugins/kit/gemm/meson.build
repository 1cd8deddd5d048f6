# Built once for each instruction set. A plugin that uses it adds `'link_with': kit_gemm`.
kit_gemm = []
foreach isa, flags : isa_flags
  kit_gemm += static_library(
    'kit_gemm_' + isa, files('block.c', 'pack.c', 'product.c', 'sums.c'),
    c_args: flags + ['-DKIT_ISA=' + isa],
    include_directories: plugin_include,
    gnu_symbol_visibility: 'hidden',
  )
endforeach
