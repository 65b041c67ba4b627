api_sources += files(
  'blobs.c',
  'files.c',
  'websocket.c',
)
