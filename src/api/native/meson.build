api_sources += files(
  'call.c',
  'cursor.c',
  'format.c',
  'llms.c',
  'openapi.c',
  'page.c',
  'routes.c',
  'sse.c',
)

# Each subject has its handlers, and the table of their routes.
foreach subject : ['account', 'activity', 'guest', 'network', 'node', 'sandbox', 'template']
  subdir(subject)
  api_sources += files(subject / 'routes.c')
endforeach
