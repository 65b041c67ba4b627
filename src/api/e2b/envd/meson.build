api_sources += files(
  'envd.c',
  'filesystem.c',
  'processes.c',
  'transfer.c',
)
