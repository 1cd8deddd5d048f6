subdir('onnx')
subdir('text')
subdir('new')
subdir('embed')
subdir('verify')
subdir('cli')
if get_option('kernel_bench')
  subdir('bench/kernels')
endif
