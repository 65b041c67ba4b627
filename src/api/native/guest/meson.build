api_sources += files(
  'attach.c',
  'changes.c',
  'command_events.c',
  'files.c',
  'frame_writer.c',
  'ports.c',
  'processes.c',
  'recovery.c',
  'sessions.c',
  'watch.c',
)
