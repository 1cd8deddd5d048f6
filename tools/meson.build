subdir('onnx')
subdir('text')
subdir('cli')
