api_sources += files(
  'guest.c',
  'server.c',
  'tools.c',
)
