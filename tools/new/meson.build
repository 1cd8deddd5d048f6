# The files in template/ become string constants, so that they stay files that can be built.
template_texts = configuration_data()
foreach macro, name : {'SOURCE': 'my_op.c', 'GRAPH': 'my_op.graph', 'MESON': 'meson.build'}
  text = fs.read('template' / name).replace('\\', '\\\\').replace('\n', '\\n')
  template_texts.set_quoted('TEMPLATE_' + macro, text)
endforeach
configure_file(output: 'template_texts.h', configuration: template_texts)

new_sources = files('new.c')
