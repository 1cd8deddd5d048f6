protobuf_c = dependency('libprotobuf-c', include_type: 'system')

fs = import('fs')
onnx_schema = get_option('onnx_schema')
foreach candidate : ['/usr/include/onnx/onnx.proto', '/usr/local/include/onnx/onnx.proto']
  if onnx_schema == '' and fs.is_file(candidate)
    onnx_schema = candidate
  endif
endforeach
if not fs.is_absolute(onnx_schema) or fs.name(onnx_schema) != 'onnx.proto' or not fs.is_file(onnx_schema)
  error(
    'ONNX\'s schema was not found. Install libonnx-dev, or give the absolute path of the',
    'onnx.proto of ONNX 1.12 or later with -Donnx_schema=PATH. Python\'s onnx package has one.',
  )
endif

onnx_generated = custom_target(
  'onnx_schema',
  input: onnx_schema,
  output: ['onnx.pb-c.c', 'onnx.pb-c.h'],
  command: [
    find_program('protoc-c', 'protoc'), '--proto_path=' + fs.parent(onnx_schema),
    '--c_out=@OUTDIR@', '@INPUT@',
  ],
)

# #include <onnx.pb-c.h>: as a system header, generated code is spared warnings and lint.
onnx_messages = declare_dependency(
  sources: onnx_generated[1],
  include_directories: include_directories('.', is_system: true),
  link_with: static_library(
    'onnx_messages', onnx_generated,
    c_args: '-w',
    dependencies: protobuf_c,
    gnu_symbol_visibility: 'hidden',
  ),
  dependencies: protobuf_c,
)

onnx_sources = files(
  'attributes.c', 'batch.c', 'batch_rules.c',
  'emit.c', 'import.c', 'nodes.c', 'ops_layers.c', 'ops_math.c', 'ops_shapes.c',
  'tensors.c', 'values.c', 'wire.c',
)

onnx_sources += files(
  'export.c', 'export_custom.c', 'export_file.c', 'export_layers.c', 'export_layout.c',
  'export_math.c', 'export_nodes.c', 'export_probes.c',
)

onnx_converter = declare_dependency(
  link_with: static_library(
    'onnx_converter', onnx_sources,
    dependencies: [core, onnx_messages],
    gnu_symbol_visibility: 'hidden',
  ),
  dependencies: [core, onnx_messages],
)
