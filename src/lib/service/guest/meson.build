service_sources += files(
  'channel.c',
  'command_stream.c',
  'files.c',
  'guest_call.c',
  'input.c',
  'lease.c',
  'ports.c',
  'session.c',
  'wake.c',
)
