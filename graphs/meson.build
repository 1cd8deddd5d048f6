subdir('lib')

install_data('multitask.graph', install_dir: graph_dir)
install_data('bench/multitask.graph', 'bench/resnet50.graph', install_dir: graph_dir / 'bench')
install_data('finetune.graph', 'se_resnext50.graph', install_dir: graph_dir)
install_data('bench/se_resnext50.graph', install_dir: graph_dir / 'bench')
install_data('line.graph', 'ranknet.graph', install_dir: graph_dir)
install_data('bench/line.graph', 'bench/ranknet.graph', install_dir: graph_dir / 'bench')
