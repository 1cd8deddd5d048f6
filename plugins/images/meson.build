plugin_specs += {
  'images': {
    'sources': files(
      'catalog.c', 'columns.c', 'exif.c', 'folder.c', 'jpeg.c', 'list.c', 'picture.c', 'plugin.c',
      'png.c', 'resample.c', 'settings.c', 'view.c',
    ),
    'dependencies': [
      kit_data,
      dependency('libjpeg', include_type: 'system'),
      dependency('libpng', include_type: 'system'),
    ],
  },
}
