service_sources += files(
  'channel.c',
  'command_stream.c',
  'control.c',
  'execution.c',
  'files.c',
  'guest_call.c',
  'idle_clocks.c',
  'input.c',
  'lease.c',
  'ports.c',
  'session.c',
  'wake.c',
)
