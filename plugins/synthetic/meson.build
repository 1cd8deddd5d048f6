plugin_specs += {'synthetic': {'sources': files('synthetic.c', 'tasks.c'), 'dependencies': [kit_data]}}
