api_sources += files(
  'call.c',
  'cursor.c',
  'dispatch.c',
  'openapi.c',
  'page.c',
  'routes.c',
  'sse.c',
)
subdir('account')
subdir('guest')
subdir('network')
subdir('node')
subdir('sandbox')
subdir('template')
