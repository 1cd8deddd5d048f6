subdir('gemm')
subdir('data')
