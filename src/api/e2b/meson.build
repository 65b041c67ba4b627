api_sources += files(
  'call.c',
  'connect.c',
  'dispatch.c',
  'routes.c',
  'target.c',
)
subdir('envd')
subdir('network')
subdir('sandbox')
subdir('template')
