service_sources += files(
  'channel.c',
  'command_stream.c',
  'guest_call.c',
  'input.c',
  'lease.c',
  'session.c',
)
