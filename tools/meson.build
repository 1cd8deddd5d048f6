subdir('onnx')
subdir('text')
subdir('embed')
subdir('cli')
if get_option('kernel_bench')
  subdir('bench/kernels')
endif
