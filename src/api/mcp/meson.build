api_sources += files(
  'commands.c',
  'exchange.c',
  'files.c',
  'message.c',
  'offer.c',
  'sandboxes.c',
  'server.c',
  'tools.c',
)
