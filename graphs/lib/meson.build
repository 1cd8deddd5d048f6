# The copies let the command find its library in the build folder as it does once installed.
foreach name : [
  'layers.graph', 'line_net.graph', 'multitask_net.graph', 'ranknet_net.graph', 'resnet.graph',
  'se_resnext.graph',
]
  configure_file(input: name, output: name, copy: true, install_dir: graph_dir / 'lib')
endforeach
