plugin_specs += {'schedule': {'sources': files('plugin.c', 'reference.c')}}
