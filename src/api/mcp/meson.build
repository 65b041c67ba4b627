api_sources += files(
  'guest.c',
  'sandboxes.c',
  'server.c',
  'tools.c',
)
