embed_example = executable('train', 'train.c', dependencies: [liboprun_dep, dependency('libuv')])
