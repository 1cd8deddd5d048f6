subdir('text')
subdir('cli')
