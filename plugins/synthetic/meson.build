plugin_specs += {'synthetic': {'sources': files('synthetic.c'), 'dependencies': [kit_data]}}
