plugin_specs += {'npy': {'sources': files('npy.c'), 'dependencies': [kit_data]}}
