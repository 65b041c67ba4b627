api_sources += files(
  'call.c',
  'connect.c',
  'cors.c',
  'format.c',
  'logs.c',
  'routes.c',
  'target.c',
)
subdir('envd')
subdir('network')
subdir('sandbox')
subdir('template')
