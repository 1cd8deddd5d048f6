plugin_specs += {'idx': {'sources': files('idx.c'), 'dependencies': [kit_data]}}
